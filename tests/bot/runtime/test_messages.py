"""Edits, files and labels."""

from datetime import UTC, datetime

from sayso import Agent, File, tool
from sayso.core.events import MessageChanged, MessageReceived
from sayso.core.labels import SETTLED, awaiting, decided_by
from sayso.testing import Call, Harness
from sayso.testing.channel import THREAD, person
from tests.support.shop import BIG, LEAD, posts, shop


def change(text, second):
    return MessageChanged(message="m1", text=text, changed_at=datetime(2030, 1, 1, 0, 0, second, tzinfo=UTC))


def test_the_latest_edit_wins_in_whatever_order_it_arrives_and_a_deletion_is_final():
    with Harness(Agent("a"), script=lambda _: "Yes.") as h:
        said = MessageReceived(id="m1", author=person("UANA"), text="one")
        h._run(h._deployment.receive(change("three", 3), said, change("two", 2)))
        assert h.seen[0].text.endswith("since edited]\nthree")
        h._run(h._deployment.receive(change(None, 4), change("five", 5)))
        h.say("And?")
        assert (h.seen[0].text.endswith("since deleted]"), len(h.replies)) == (True, 2)


def test_files_go_with_the_answer_and_one_over_the_limit_is_named():
    @tool(read_only=True)
    def export() -> list:
        return [{"rows": 1}, File("../late.csv", "A1"), File("all.bin", bytes(101))]

    with Harness(Agent("a", tools=[export]), script=[["Looking.", Call("export")], "Here."]) as h:
        h._deployment.limits.file_bytes = 100
        h.say("Export")
        assert h.seen[-1].text.splitlines() == [
            '{"rows":1}',
            "[The file late.csv will be sent with your answer]",
            "[The file all.bin cannot be sent: it is empty, or over SAYSO_FILE_BYTES (100)]",
        ]
        (kept,) = (file for event in h._deployment.events for file in getattr(event, "files", ()))
        assert [[file.name for file in answer.files] for answer in posts(h)] == [[], [kept.name]]
        assert kept.media_type == "text/csv"


def test_labels_follow_the_log():
    def found():
        labels = (awaiting(LEAD), decided_by(LEAD), SETTLED)
        rows = (h._loop.run_until_complete(h._deployment.store.labelled(label, limit=9)) for label in labels)
        return [[thread_id for thread_id, _ in each] for each in rows]

    with Harness(shop(), script=[BIG, "Done."]) as h:
        h.say("Go")
        assert found() == [[THREAD.id], [], []]
        h.approve(by=LEAD)
        assert found() == [[], [THREAD.id], [THREAD.id]]
