"""A huge text is cut before it is redacted, and no cut leaves a part of a secret."""

import pytest

from sayso import Agent, File, Hooks, Pending, Replace, ToolError, tool
from sayso.runtime.redact import Excerpt, Redactor
from sayso.testing import Call, Harness

SECRET = "Zq7-0123456789-abcdefghij-Zq7"


@pytest.fixture(scope="module")
def huge():
    return "x" * 200_000_000


@pytest.fixture
def redacted(monkeypatch):
    """The length of each text that is redacted."""
    lengths, redact = [], Redactor.__call__

    def counting(self, text):
        lengths.append(len(text))
        return redact(self, text)

    monkeypatch.setattr(Redactor, "__call__", counting)
    return lengths


def raising(error):
    raise error


@pytest.mark.parametrize(
    "result",
    [
        lambda text: text,
        lambda text: {"pages": [text, text]},
        lambda text: [text[:100]] * 2_000_000,
        lambda text: [text, File("a.txt", text)],
        lambda text: Pending(text),
        lambda text: raising(ToolError(text)),
        lambda text: raising(OSError(text)),
    ],
    ids=["text", "table", "rows", "file", "pending", "refusal", "error"],
)
def test_little_of_a_huge_result_is_redacted(huge, redacted, result):
    @tool(read_only=True)
    def read() -> object:
        return result(huge)

    with Harness(Agent("a", tools=[read]), script=[Call("read"), "Done."]) as h:
        h.say("Go")
        assert "[cut: " in str(h.events)
    assert sum(redacted) < 5_000_000


def test_little_of_a_huge_message_preview_or_replacement_is_redacted(huge, redacted):
    @tool(preview=lambda: huge)
    def act() -> None: ...

    agent = Agent("a", tools=[act], hooks=Hooks(after_tool=lambda: Replace(huge)))
    with Harness(agent, script=[Call("act"), "Done."]) as h:
        assert "[cut: 199," in h._deployment.runtime.inbound_text(huge)
        h.say("Go")
        h.approve()
        assert h.reply == "Done."
    assert sum(redacted) < 10_000_000


@pytest.mark.parametrize("secret", [SECRET, f"redis://user:{SECRET}@host"], ids=["known", "in a URL"])
@pytest.mark.parametrize("before", [1, 15, len(SECRET) - 1])
def test_a_secret_across_the_limit_is_hidden_whole(secret, before):
    excerpt = Excerpt(Redactor({"A_KEY": SECRET} if secret == SECRET else {}), 100)
    assert "Z" not in excerpt("x" * (100 - before) + secret + "x" * excerpt.reads)


@pytest.mark.parametrize("shift", range(3))
def test_a_secret_across_the_first_cut_stays_hidden_when_redacting_draws_it_within_the_limit(shift):
    long = SECRET * 1000
    excerpt = Excerpt(str, 5000, [long])
    cut = excerpt("x" * shift + long * 30)
    assert (cut.count("[secret]") > 5, "Z" in cut) == (True, False)
