import pytest

from sayso.tools.knowledge import index as indexing
from sayso.tools.knowledge.index import FullTextSearch
from sayso.tools.knowledge.passages import Passage

TEXTS = {
    "returns": "Returned items are refunded within 30 days.",
    "faq": "How do I do what I can do? What is it?",
    "it": "Ask IT for a laptop.",
    "batteries": "A battery cannot fly.",
    "fr": "Le délai de remboursement, à Łódź.",
    "de": "Die Straße der Größen.",
    "ru": "Возврат товара",
    "ja": "商品の返品は30日以内にお願いします。ｶｰﾄﾞも可。",
    "zh": "我们的退货政策很简单，包括茶",  # noqa: RUF001
    "ko": "환불은 삼일 걸립니다",
    "th": "นโยบายการคืนสินค้า",
    "hi": "वापसी नीति",
    "pdf": "A certi\ufb01cate of guar\u00adantee for SKU-4411.",
}


@pytest.fixture
def index():
    made = FullTextSearch()
    yield made
    made.close()


def best(index, query):
    return [hit.source for hit in index.search(query, 5)]


@pytest.mark.parametrize(
    ("query", "file"),
    [
        ("How do I return an item?", "returns"),
        ("refunds", "returns"),
        ("what is it", "faq"),
        ("batteries", "batteries"),
        ("DELAIS", "fr"),
        ("de\u0301lai", "fr"),
        ("lodz", "fr"),
        ("strasse", "de"),
        ("возврат".upper(), "ru"),
        ("返品できますか", "ja"),
        ("カード", "ja"),
        ("退货政策是什么", "zh"),
        ("茶", "zh"),
        ("货", "zh"),
        ("환불", "ko"),
        ("คืนสินค้า", "th"),
        ("वापसी", "hi"),
        ("certificate", "pdf"),
        ("guarantee", "pdf"),
        ("sku 4411", "pdf"),
    ],
)
def test_a_question_finds_its_passage(index, query, file):
    index.put({name: [Passage("", text)] for name, text in TEXTS.items()})
    assert best(index, query)[0] == file


def test_an_acronym_is_no_stop_word(index):
    index.put({"a": [Passage("", "Ask IT.")], "b": [Passage("", "Ask sales.")]})
    assert (best(index, "sales of IT"), best(index, "sales of it")) == (["a", "b"], ["b"])


@pytest.mark.parametrize(
    "query", ['"refund', "NOT refund", "title:refund", "NEAR(refund", "-refund* ^", "refund\0\ud800'; --"]
)
def test_a_query_is_never_syntax(index, query):
    index.put({"a": [Passage("", "A refund.")]})
    assert best(index, query) == ["a"]


@pytest.mark.parametrize(
    "query", ["", " ", '"', "*", "\u20dd", "AND", "ref*", pytest.param("zebra " * 50_000, id="long")]
)
def test_a_query_may_find_nothing(index, query):
    index.put({"a": [Passage("", "A refund.")]})
    assert best(index, query) == []


def test_a_replaced_file_leaves_no_words_behind(index):
    index.put({"a.md": [Passage("Café", "返品 old")]})
    index.put({"a.md": [Passage("Tea", "new")]})
    assert (best(index, "cafe 返品 old"), best(index, "new")) == ([], ["a.md > Tea"])


def test_the_best_passage_is_found_among_more_than_are_ranked(index, monkeypatch):
    monkeypatch.setattr(indexing, "_MOST_RANKED", 10)
    index.put({f"{n}.md": [Passage("", ("order", "parcel", "other", "thing")[n % 4])] for n in range(200)})
    last = [Passage("Both", "order parcel"), Passage("Thing", "thing"), Passage("Rare", "order zebra")]
    index.put({"z.md": last})
    assert best(index, "order parcel")[0] == "z.md > Both"
    assert best(index, "thing")[0] == "z.md > Thing"
    assert best(index, "order other zebra")[0] == "z.md > Rare"
