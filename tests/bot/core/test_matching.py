import json

import pytest

from sayso.core.provenance.matching import Text, values_in
from sayso.core.text import clip


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("A1001", "Refund order A1001."),
        ("A1001", "Refund (A1001), please"),
        ("A1001", "refund *A1001*!"),
        ("A1001", "refund `A1001`"),
        ("A1001", "refund **#A1001**"),
        ("A1001", "A1001's parcel is lost"),
        ("A1001", "order_id=A1001"),
        ("A1002", "orders A1001,A1002;A1003"),
        ("A1001", "注文A1001を返金してください。"),
        ("A1001", "refund\xa0\u201cA1001\u201d"),
        ("A1001", '{"id":"A1001","total":42.5}'),
        ("A1001", json.dumps({"note": 'Orders:\nA1001\n"late"'})),
        *(
            ("A1001", text)
            for text in [
                "A1001—thanks",
                "A1001...and",
                "A1001👍",
                "„A1001“",
                "A1001\u202f?",
                "¿A1001?",
                "A1001، شكرا",
                "订单\uff1aA1001\uff01",
                "【A1001】",
                "\u200fA1001\u200e",
                "•A1001",
                "Order#A1001",
                "*order A1001*",
                "**A1001 is late.**",
            ]
        ),
        *(("Acme Tools", text) for text in ["*Acme Tools*.", "{'to': 'Acme Tools'}", "Acme Tools's bill"]),
        ("ana@example.com", "Cc:ana@example.com"),
        ("123e4567-e89b-12d3-a456-426614174000", "Wipe 123E4567-E89B-12D3-A456-426614174000."),
        ("#ops", "Post it in #ops."),
        ("ops", "Post it in #ops."),
        ("ana@example.com", "Write to Ana <Ana@Example.COM>."),
        ("ANA@example.com", "mailto:ana@example.com"),
        ("ana@example.com", "<mailto:ana@example.com|Ana>"),
        ("o'neil@example.com", "ask 'o'neil@example.com'"),
        ("https://example.com", "See HTTPS://Example.com:443/."),
        ("https://example.com/?q=1", "See https://example.com?q=1"),
        ("https://example.com/a?b=1,2&c", "(https://example.com/a?b=1,2&c)"),
        ("https://example.com/Go_(game)", "See https://example.com/Go_(game)."),
        ("https://example.com/a", "[the page](https://example.com/a)"),
        ("https://example.com/a", "<https://example.com/a|the page>"),
        ("https://example.com/a", "look at example.com/a"),
        ("https://www.example.com/", "look at www.example.com"),
        ("Acme Tools Ltd.", "Pay Acme Tools Ltd. today"),
        ("GB33 BUKB 2020", "The account is (GB33 BUKB 2020)."),
        ("db:5432", "Restart db:5432."),
        ("/var/log/app.log", "Delete /var/log/app.log."),
        ("4411", '{"ticket":4411,"open":true}'),
        (4411, "Close #4411."),
        (42.0, "Refund $42.00"),
        (1200.5, "Refund 1,200.50."),
        (-5, "Adjust it by -5"),
        (4412, "Close 4411,4412"),
    ],
)
def test_a_value_is_found_however_people_write_around_it(value, text):
    assert Text(text).has(value)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("A100", "Refund A1001"),
        ("1001", "Refund A1001"),
        ("A1001", "Refund A1001-2"),
        ("a1001", "Refund A1001"),
        ("A1001 ", "Refund A1001 now"),
        ("\u04101001", "Refund A1001"),
        ("A1001\u200b", "Refund A1001"),
        ("", "Refund  A1001"),
        (" ", "Refund   A1001"),
        ("ana@example.co", "ana@example.com"),
        ("ana@example.com", "ana@example.com.example.net"),
        ("ana@example.com", "diana@example.com"),
        ("ana@example.com", "_ana@example.com"),
        ("neil@example.com", "o'neil@example.com"),
        ("ana+x@example.com", "ana@example.com"),
        ("\u212aim@example.com", "kim@example.com"),
        ("ana@example.com,bo@example.net", "ana@example.com"),
        ("ana@example.com\nBcc: bo@example.net", "ana@example.com"),
        ("bo@example.net", "https://example.com/?to=ana,bo@example.net"),
        ("https://example.com/a?data=1", "https://example.com/a"),
        ("https://example.com/a#data", "https://example.com/a"),
        ("https://example.com/a", "https://example.com/a/b"),
        ("https://example.com/A", "https://example.com/a"),
        ("https://example.com/a", "https://example.com/a,b"),
        ("https://example.com//a", "https://example.com/a"),
        ("http://example.com/a", "https://example.com/a"),
        ("https://example.com:8443/a", "https://example.com/a"),
        ("https://example.com@example.net/", "https://example.com/"),
        ("https://data@example.com/", "https://example.com/"),
        ("https://example.net/", "https://example.com/go?to=https://example.net/"),
        ("https://report.zip", "Send report.zip"),
        ("https://example.com", "ana@example.com"),
        ("Acme Tool", "Pay Acme Tools"),
        ("Neil Tools", "Pay O'Neil Tools"),
        ("ana@example.co", "ana@example.co\u200bm"),
        ("https://example.com/a", "https://example.com/a—b"),
        ("cme Tools", "Pay Acme Tools"),
        ("5432", "Restart db:5432"),
        ("/var/log", "Delete /var/log/app.log"),
        ("env", "Delete .env"),
        ("4411", "Close 004411"),
        (441, "Close 4411"),
        (200, "Refund 1,200"),
        (5, "Adjust it by -5"),
        (42, "Refund 42.50"),
        (float("nan"), "nan"),
        (float("inf"), "Infinity"),
        ("ana@example.co", clip("Write to ana@example.com", 23)),
        ("Acme Tool", clip("Pay Acme Tools", 13)),
    ],
)
def test_a_part_or_a_likeness_is_not_the_value(value, text):
    assert not Text(text).has(value)


def test_the_addresses_and_links_in_a_text_are_listed_once_each():
    text = (
        "Ask ana@example.com, (bo@example.net) or see [this](https://example.com/a?b=1). ana@example.com @ops"
    )
    assert Text(text).destinations() == ["ana@example.com", "bo@example.net", "https://example.com/a?b=1"]


def test_a_key_is_a_value_unless_the_schema_has_it():
    data = {"shares": {"mallory": 5}, "urgent": True, "cc": [None, "", "ana"]}
    assert list(values_in(data, {"shares", "urgent", "cc"})) == ["mallory", 5, "ana"]
