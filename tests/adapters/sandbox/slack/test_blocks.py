"""Block Kit in the stand-in: what it accepts, and what a reader makes of it."""

import pytest

from sayso.adapters.sandbox.slack.blocks import accept_blocks, accept_view
from sayso.adapters.sandbox.slack.wire import Refusal
from sayso.adapters.sandbox.slack.workspace import Message

DIVIDER = {"type": "divider"}


def plain(text="x"):
    return {"type": "plain_text", "text": text}


def mrkdwn(text, **fields):
    return {"type": "mrkdwn", "text": text, **fields}


def section(text):
    return {"type": "section", "text": text}


def markdown(text):
    return {"type": "markdown", "text": text}


def rich(*elements):
    return {"type": "rich_text", "elements": [{"type": "rich_text_preformatted", "elements": list(elements)}]}


def actions(count=1, **fields):
    return {
        "type": "actions",
        "elements": [{"type": "button", "text": plain(), **fields} for _ in range(count)],
    }


def confirmed(**fields):
    return actions(confirm={part: plain() for part in ("title", "text", "confirm", "deny")} | fields)


def text_input(element=None, **fields):
    return {
        "type": "input",
        "label": plain(),
        "element": {"type": "plain_text_input", **(element or {})},
        **fields,
    }


def modal(**fields):
    return {"type": "modal", "title": plain(), "blocks": [], **fields}


def message(text="", blocks=(), **arguments):
    return Message(channel="C1", ts="1.0", user="UBOT", text=text, blocks=list(blocks), arguments=arguments)


BLOCK_LIMITS = {
    "blocks": (50, lambda n: [DIVIDER.copy() for _ in range(n)]),
    "section text": (3000, lambda n: [section(mrkdwn("x" * n))]),
    "section fields": (10, lambda n: [{"type": "section", "fields": [plain()] * n}]),
    "section field": (2000, lambda n: [{"type": "section", "fields": [plain("x" * n)]}]),
    "header": (150, lambda n: [{"type": "header", "text": plain("x" * n)}]),
    "context": (10, lambda n: [{"type": "context", "elements": [plain()] * n}]),
    "actions": (25, lambda n: [actions(n)]),
    "markdown in all": (12_000, lambda n: [markdown("x" * (n - 1)), markdown("x")]),
    "text in all": (13_200, lambda n: [rich({"type": "text", "text": "x" * (n - 1)}), section(plain())]),
    "button text": (75, lambda n: [actions(text=plain("x" * n))]),
    "button value": (2000, lambda n: [actions(value="x" * n)]),
    "button url": (3000, lambda n: [actions(url="x" * n)]),
    "action_id": (255, lambda n: [actions(action_id="x" * n)]),
    "block_id": (255, lambda n: [DIVIDER | {"block_id": "x" * n}]),
    "confirm title": (100, lambda n: [confirmed(title=plain("x" * n))]),
    "confirm text": (300, lambda n: [confirmed(text=plain("x" * n))]),
    "confirm button": (30, lambda n: [confirmed(deny=plain("x" * n))]),
    "input label": (2000, lambda n: [text_input(label=plain("x" * n))]),
    "input hint": (2000, lambda n: [text_input(hint=plain("x" * n))]),
    "input placeholder": (150, lambda n: [text_input({"placeholder": plain("x" * n)})]),
    "input value": (3000, lambda n: [text_input({"initial_value": "x" * n})]),
}
VIEW_LIMITS = {
    "blocks": (100, lambda n: modal(blocks=[DIVIDER.copy() for _ in range(n)])),
    "title": (24, lambda n: modal(title=plain("x" * n))),
    "submit": (24, lambda n: modal(submit=plain("x" * n))),
    "close": (24, lambda n: modal(close=plain("x" * n))),
    "private_metadata": (3000, lambda n: modal(private_metadata="x" * n)),
    "callback_id": (255, lambda n: modal(callback_id="x" * n)),
    "250 kB": (81, lambda n: modal(blocks=[section(plain("x" * 3000)) for _ in range(n)])),
}


@pytest.mark.parametrize(
    ("accept", "limit", "build"),
    [pytest.param(accept_blocks, *case, id=name) for name, case in BLOCK_LIMITS.items()]
    + [pytest.param(accept_view, *case, id=f"modal {name}") for name, case in VIEW_LIMITS.items()],
)
def test_each_limit_can_be_reached_but_not_passed(accept, limit, build):
    assert accept(build(limit))
    with pytest.raises(Refusal):
        accept(build(limit + 1))


@pytest.mark.parametrize(
    ("blocks", "explanation"),
    [
        ([{"type": "poem"}], "[json-pointer:/blocks/0]"),
        ([DIVIDER, DIVIDER | {"colour": "red"}], "[json-pointer:/blocks/1/colour]"),
        ([section(plain(""))], "[json-pointer:/blocks/0/text/text]"),
        ([section(plain() | {"verbatim": True})], "[json-pointer:/blocks/0/text/verbatim]"),
        ([section("bare")], "[json-pointer:/blocks/0/text]"),
        ([rich({"type": "text", "text": ""})], "[json-pointer:/blocks/0/elements/0/elements/0/text]"),
        ([{"type": "header", "text": mrkdwn("x")}], "[json-pointer:/blocks/0/text/type]"),
        ([actions(0)], "[json-pointer:/blocks/0/elements]"),
        ([actions(style=None)], "[json-pointer:/blocks/0/elements/0/style]"),
        ([{"type": "section"}], "needs text or fields"),
        ([actions(2, action_id="go")], "action_id 'go' is used more than once"),
        ([DIVIDER | {"block_id": "a"}, actions() | {"block_id": "a"}], "block_id 'a' is used more than once"),
        (DIVIDER, "[json-pointer:/blocks]"),
    ],
)
def test_a_malformed_block_is_refused_with_its_place(blocks, explanation):
    with pytest.raises(Refusal) as refusal:
        accept_blocks(blocks)

    assert refusal.value.error == "invalid_blocks"
    assert explanation in refusal.value.body["response_metadata"]["messages"][0]


def test_an_action_id_may_recur_in_another_block():
    first, second = accept_blocks([actions(action_id="go"), actions(action_id="go")])

    assert first["block_id"] != second["block_id"]


@pytest.mark.parametrize(
    ("block", "complaint"), [(text_input(), "needs `submit`"), (markdown("x"), "markdown")]
)
def test_what_a_modal_cannot_hold(block, complaint):
    with pytest.raises(Refusal, match=complaint):
        accept_view(modal(blocks=[block]))


def test_a_reader_sees_the_blocks_and_not_the_fallback():
    blocks = [
        section(mrkdwn("a &lt; b")) | {"fields": [plain("c &lt; d")]},
        DIVIDER,
        markdown("e &amp; `f &amp; g`"),
        rich({"type": "text", "text": "by "}, {"type": "user", "user_id": "U1"}),
        confirmed(title=plain("Sure?")),
    ]

    card = message("fallback", accept_blocks(blocks))

    assert card.shown.splitlines() == ["a < b", "c &lt; d", "e & `f &amp; g`", "by <@U1>", "x"]
    assert card.buttons == ["x"]


@pytest.mark.parametrize(
    ("posted", "pings"),
    [
        (message("<@U1|ann> <!here|here> <!subteam^S1> <#C1>"), ["<@U1>", "<!here>", "<!subteam^S1>"]),
        (message("&lt;!channel&gt; @here"), []),
        (message("@here", link_names=True), ["@here"]),
        (message("<!channel>", [DIVIDER]), ["<!channel>"]),
        (message(blocks=[section(mrkdwn("_@support-leads_ ann@example.com"))]), ["@support-leads"]),
        (message(blocks=[section(mrkdwn("@here <@U1>", verbatim=True))]), ["<@U1>"]),
        (message(blocks=[markdown("`<!everyone>` |@channel| @tool")]), ["<!everyone>", "@channel"]),
        (message(blocks=[section(plain("<!here>")), rich({"type": "text", "text": "<!here>"})]), []),
        (message(blocks=[rich({"type": "broadcast", "range": "here"})]), ["<!here>"]),
    ],
)
def test_pings_assume_the_worst(posted, pings):
    assert posted.pings == pings
