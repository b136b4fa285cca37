"""Payloads recorded from Slack, replayed at the real process."""

import json

import pytest

from tests.support.installing import ROOT

FOLDER = ROOT.parent / "shared/data/slack-payloads"
MODEL_CALLS = {
    "slack:C00FAKECHAN1:1766458026.240809": 2,  # 01 and 02 are one mention, and 04 follows it up.
    "slack:D0ACX51K95H:1771442483.260129": 1,
    "slack:D0ACX51K95H:1771442498.377609": 1,
    "slack:C00FAKECHAN3:1770241970.822989": 1,
}


def load(number, **changes):
    payload = json.loads(next(FOLDER.glob(f"{number:02}-*.json")).read_text())
    payload.get("event", {}).update(changes)
    return payload


@pytest.mark.skipif(not FOLDER.is_dir(), reason="the recorded Slack payloads are not beside the checkout")
async def test_each_payload_is_acknowledged_and_only_people_talking_to_the_bot_are_answered(deployment):
    slack, seen = deployment.slack, []
    if deployment.redis:
        deployment.over_http()
    for user in ("U00FAKEUSER1", "U00FAKEUSER2", "U0ADXQT6CRW", "U111", "U03E94MK0", "W013QGS7BPF"):
        slack.add_user(user, user)

    def brain(messages):
        seen.append("\n".join(message.text for message in messages[1:]))
        return "Answer."

    deployment.model.brain = brain
    await deployment.start()
    answered = {1: 1, 4: 2, 8: 3, 9: 4, 10: 5}
    for number in range(1, 26):
        assert await slack.deliver(load(number)), number
        await slack.until(lambda n=number: len(seen) == answered.get(n, len(seen)))
        if number in answered:
            await slack.until(lambda: sum(c.method == "chat.postMessage" for c in slack.calls) == len(seen))

    listed = json.loads(await deployment.cli("threads", "list", "--json"))
    assert {row["id"]: row["steps"] for row in listed} == MODEL_CALLS
    assert [text.splitlines()[-1] for text in seen[:4]] == ["1", "2", "hello hello", "cool!!"]
    assert "hello hello\n[Earlier, from you]\nAnswer." in seen[3]
    assert "explanation.\n\n[Attached: image.png, which you cannot read: Slack would not" in seen[4]
    assert "tokens_revoked" in deployment.logs

    # The same shapes again, where they do concern the bot. 21 and 22 were trimmed of their text and time.
    followed = {"channel": "C00FAKECHAN1", "thread_ts": "1766458026.240809"}
    for payload, words in [
        (load(19, ts="1766458040.1", **followed), None),
        (load(20, ts="1766458040.2", **followed), None),
        (load(7, **followed), "Manufacturer | Identifier Listed | Units\nSamsung | QB55C | 3"),
        (load(17, **followed), "[Attached: file.png"),
        (load(18, **followed), "Hi there!"),
        (load(21, ts="1770000001.1", text="hi"), "U03E94MK0 (member)"),
        (load(22, ts="1770000002.1", text="hi"), "W013QGS7BPF (outsider)"),
    ]:
        before = len(seen)
        assert await slack.deliver(payload)
        if words:
            await slack.until(lambda n=before: len(seen) > n)
            assert words in seen[-1]
    assert len(seen) == 10
    # Another app's post gets no answer, and is shown to the model as an outsider's aside.
    assert "to someone else]\nHi there! Thanks for sharing the info!" in seen[5]
    assert "Traceback" not in deployment.logs
