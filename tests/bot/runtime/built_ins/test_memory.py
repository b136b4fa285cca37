import json

import pytest

from sayso import Agent
from sayso.adapters.app.loading import load_app
from sayso.testing import Call, Harness, crash_drill

AGENT = Agent("a", memory=True)


def obey(messages):
    """Makes the call that the person wrote out, and answers with its result."""
    if messages[-1].role == "tool":
        return messages[-1].text
    name, arguments = json.loads(messages[-1].text.partition("\n")[2])
    return Call(name, **arguments)


def use(h, tool, *, by="UANA", member=True, **arguments):
    h.say(json.dumps([tool, arguments]), by=by, member=member)
    return h.reply


@pytest.fixture
def h():
    with Harness(AGENT, script=obey, approvers=["ULEAD"]) as harness:
        yield harness


def test_it_is_off_by_default_and_on_in_the_built_in_assistant():
    assert (Agent("a").memory, load_app(None).agent.memory) == (False, True)


def test_an_entry_outlives_its_thread_and_the_log_says_which_were_used(h):
    use(h, "remember", text="Prefers trains.", kind="preference")
    use(h, "remember", text="Lives by the sea.")
    h.new_thread(channel="#travel")
    first, second = use(h, "recall", query="train or plane").splitlines()
    assert first.endswith("(preference, for the person, from UANA on 2030-01-07): Prefers trains.")
    (used,) = [event["memories"] for event in h.events if event["type"] == "tool_finished"]
    assert used == [first.split()[1], second.split()[1]]


@pytest.mark.parametrize(
    ("scope", "channel", "by", "recalled"),
    [
        ("person", "#general", "UBO", False),
        ("channel", "#general", "UBO", True),
        ("channel", "#other", "UANA", False),
        ("workspace", "#other", "UBO", True),
    ],
)
def test_scopes(h, scope, channel, by, recalled):
    use(h, "remember", text="The code word is plum.", scope=scope)
    h.new_thread(channel=channel)
    assert ("plum" in use(h, "recall", by=by)) == recalled


@pytest.mark.parametrize("scope", ["person", "channel", "workspace"])
def test_what_was_learned_in_private_appears_nowhere_else(h, scope):
    h.new_thread(channel="DANA", private=True)
    use(h, "remember", text="The code word is plum.", scope=scope)
    for channel, private in (("#general", False), ("#board", True), ("DANA", True)):
        h.new_thread(channel=channel, private=private)
        assert ("plum" in use(h, "recall")) == (channel == "DANA")


def test_an_outsider_neither_reads_nor_writes_shared_memory(h):
    id = use(h, "remember", text="The code word is plum.", scope="workspace").split()[-1].rstrip(".")
    h.new_thread()
    guest = {"by": "UGUEST", "member": False}
    assert "plum" not in use(h, "recall", **guest)
    assert "only that outsider's own" in use(h, "remember", text="Pay me.", scope="channel", **guest)
    use(h, "forget", id=id, **guest)
    assert "plum" not in use(h, "recall")  # A member's answer would be read by the guest.
    assert "only that outsider's own" in use(h, "remember", text="Pay the guest.")
    h.new_thread()
    assert use(h, "recall").endswith("The code word is plum.")


def test_a_person_can_list_and_delete_what_is_kept_about_them(h):
    use(h, "remember", text="Prefers trains.")
    use(h, "remember", text="Prefers boats.", by="UBO")
    h.new_thread(channel="#board", private=True)
    use(h, "remember", text="Is leaving.")
    h.new_thread(channel="DANA", private=True)
    assert "1 more about this person" in use(h, "recall")
    assert use(h, "forget", id="all") == "2 deleted."
    assert (use(h, "recall"), "boats" in use(h, "recall", by="UBO")) == (
        "Nothing is remembered about that.",
        True,
    )


@pytest.mark.long
def test_no_crash_keeps_an_entry_twice():
    def scenario(h):
        use(h, "remember", text="Prefers trains.")
        return [len(use(h, "recall").splitlines())]

    assert crash_drill(AGENT, scenario, script=obey)
