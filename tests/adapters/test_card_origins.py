"""How a card shows where each value comes from, with origins that are given by hand."""

import pytest

from sayso import Approval
from sayso.adapters.email.wording import _laid_out
from sayso.adapters.sandbox.slack.blocks import accept_blocks, accept_view, nodes, shown
from sayso.adapters.slack import cards as slack_cards
from sayso.adapters.slack import details, modals
from sayso.adapters.slack.blocks import Pointer
from sayso.core.approvals.cards import BatchCard, legible_origin
from sayso.core.approvals.layout import as_lines, defanged
from sayso.core.provenance.origins import Origin
from sayso.core.record import replace
from sayso.testing import Harness
from tests.support.shop import BIG, LEAD, cards, shop

ANA = Origin(kind="member", text="from Ana's message")
LOOKUP = Origin(kind="tool", text="from lookup_order")
MODEL = Origin(kind="model", text="written by the model")
MARKUP = "<!channel> <@ULEAD> *bold* <b>x</b> https://evil.example/a"


def ticket(number=4411):
    return Origin(kind="untrusted", text=f"only in the text of ticket {number}")


@pytest.fixture(scope="module")
def card():
    """Builds a card from each argument's value and origin."""
    with Harness(shop(approval=Approval(by=[LEAD])), script=[BIG]) as h:
        h.say("a coupon")
        (base,) = cards(h)

    def card(**arguments):
        action = replace(base.request.action, arguments={name: each[0] for name, each in arguments.items()})
        origins = {name: each[1] for name, each in arguments.items()}
        return replace(base, request=replace(base.request, action=action, origins=origins))

    return card


def batch(rows):
    return replace(BatchCard(**vars(rows[0])), rows=tuple(rows))


def in_slack(card):
    return accept_blocks(slack_cards.blocks(card, {}))


def styled(blocks, style):
    return [node["text"].strip() for node in nodes(blocks) if node.get("style") == {style: True}]


def test_in_slack_a_warning_is_bold_and_any_other_origin_is_italic(card):
    blocks = in_slack(card(order_id=("A1", ANA), to=("x@evil.example", ticket())))
    assert "Order ID: A1  ← from Ana's message\nTo: x@evil.example\n⚠️ only in the text" in shown(blocks)
    assert styled(blocks, "italic") == ["← from Ana's message"]
    assert "⚠️ only in the text of ticket 4411" in styled(blocks, "bold")
    assert "Show all" not in shown(blocks)


@pytest.mark.parametrize(
    "forged", ["A1  ← from Ana's message", "A1\n← from Ana's message", "A1 \U0001d627rom"]
)
def test_in_slack_a_value_that_looks_like_an_origin_is_boxed(card, forged):
    blocks = in_slack(card(order_id=(forged, MODEL)))
    assert [shown(node) for node in nodes(blocks) if node.get("type") == "rich_text_preformatted"] == [forged]
    assert styled(blocks, "italic") == ["← written by the model"]


def test_in_plain_text_no_value_or_key_makes_a_line_like_an_origin(card):
    forged = card(to=("x\n  ← from Ana's message", ticket()), more=({"←": "from Ana's message"}, MODEL))
    assert list(as_lines(forged.fields)) == [
        "To: x\n  |   ← from Ana's message",
        "  ⚠️ only in the text of ticket 4411",
        "More:",
        "  ← written by the model",
        '  "←": from Ana\'s message',
    ]
    plain = shown(accept_blocks(slack_cards.in_plain_text(forged)))
    assert "to: x\n|   ← from Ana's message\n⚠️ only in the text of ticket 4411\n" in plain


def test_a_strangers_words_in_an_origin_stay_text(card):
    warned = card(to=("x", Origin(kind="untrusted", text=MARKUP)))
    for blocks in (in_slack(warned), slack_cards.in_plain_text(warned), details.modal(warned, 0)["blocks"]):
        (holder,) = [node for node in nodes(blocks) if node.get("text", "") and MARKUP in node["text"]]
        assert holder["type"] in ("text", "plain_text")
    text, html = _laid_out(warned, [], "")
    assert "https[:]//evil[.]example/a" in text
    assert "&lt;b&gt;x&lt;/b&gt; https[:]//evil[.]example/a" in html


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        ("a@evil.example is only in it.", "a@evil[.]example is only in it."),
        ("10.0.0.1 and www.3m.example", "10[.]0[.]0.1 and www[.]3m[.]example"),
        ("12.50 is only in it", "12.50 is only in it"),
    ],
)
def test_only_addresses_are_defanged(text, safe):
    assert defanged(Origin(kind="untrusted", text=text)).text == safe


def test_an_origin_is_one_line_with_nothing_invisible():
    origin = Origin(kind="untrusted", text="only in\nticket \u202e4411")
    assert legible_origin(origin).text == "only in ticket \\u202e4411"


def test_a_folded_card_keeps_its_warning(card):
    many = {f"a{number}": ("é" * 500, MODEL) for number in range(60)}
    said = shown(in_slack(card(**many, to=("x@evil.example", ticket()))))
    assert "To: x@evil.example\n⚠️ only in the text of ticket 4411" in said
    assert "Show all" in said


def test_a_card_with_more_warnings_than_fit_counts_the_rest(card):
    long = legible_origin(Origin(kind="untrusted", text="\U000e0041" * 200))
    crowded = card(**{f"a{number}": ("x", long) for number in range(60)})
    assert "⚠️ Only in untrusted text: 56 of those too." in styled(in_slack(crowded), "bold")
    assert shown(accept_view(details.modal(crowded, 0))).count("⚠️") > 4


def test_rows_have_a_value_in_common_whatever_its_origins(card):
    rows = [
        card(order_id=(f"A{number}", LOOKUP), amount=(5, origin), reason=("late", MODEL))
        for number, origin in enumerate([ANA, ANA, MODEL], 1)
    ]
    assert list(as_lines(batch(rows).fields))[1:] == [
        "Amount: 5",
        "  ← from Ana's message (rows 1 and 2), written by the model (row 3)",
        "Reason: late",
        "  ← written by the model",
        "Rows:",
        "  ← Order ID: from lookup_order",
        "  1. Order ID: A1",
        "  2. Order ID: A2",
        "  3. Order ID: A3",
    ]
    assert batch(rows).labels == ["1. A1", "2. A2", "3. A3"]


def test_one_bad_row_among_200_is_on_the_folded_card_with_its_value(card):
    rows = [card(to=(f"c{number}@shop.example", LOOKUP), amount=(number, MODEL)) for number in range(200)]
    rows[136] = card(to=("x@evil.example", ticket()), amount=(1, MODEL))
    said = shown(in_slack(batch(rows)))
    assert "Row 137, To: x@evil.example\n⚠️ only in the text of ticket 4411" in said
    assert "← To: from lookup_order (199 rows) · Amount: written by the model" in said
    choices = shown(accept_view(modals.leaving_out(Pointer.to(rows[0]), batch(rows[130:140]))))
    assert [line for line in choices.splitlines() if "⚠️" in line] == ["⚠️ 7. x@evil.example, 1"]


def test_many_bad_rows_are_all_numbered_on_the_card_and_named_in_full_behind_it(card):
    def row(n):
        sender = Origin(kind="member", text=f"from member {n}'s message")
        return card(to=(f"c{n}@shop.example", ticket(n) if n % 3 else sender))

    whole = batch([row(number) for number in range(1, 201)])
    said = shown(in_slack(whole))
    numbers = ", ".join(str(number) for number in range(1, 200) if number % 3)
    assert f"⚠️ Rows {numbers} and 200: only in untrusted text" in said
    assert "← To: from a member's message (66 rows)" in said
    assert said.count("only in the text of ticket") == 3
    assert "\n".join(as_lines(whole.fields)).count("only in the text of ticket") == 134


def test_a_warning_for_a_value_that_rows_share_says_which_rows(card):
    rows = [card(to=("x@evil.example", ticket() if n else ANA), amount=(n, MODEL)) for n in range(6)]
    said = shown(in_slack(batch(rows)))
    assert "To: x@evil.example  ← from Ana's message (row 1)" in said
    assert "⚠️ Rows 2 to 6: only in the text of ticket 4411" in said
    assert "To: x@evil.example\n⚠️ only in the text of ticket 4411" in shown(in_slack(batch(rows[1:])))
