"""The model knows the time where the person is, also after a wait and in a child."""

import json
from datetime import UTC, datetime
from itertools import pairwise

import pytest

from sayso import Agent, Pipeline, Schedule
from sayso.adapters.app.triggers import start_schedule
from sayso.adapters.email.parsing.headers import utc_offset
from sayso.core.events import MessageReceived, Paused, Resumed
from sayso.core.people import Person
from sayso.runtime.clock import local_time, moment
from sayso.testing import Call, Harness
from tests.bot.runtime.test_request_builder import rebuilt, recording
from tests.support.shop import BIG, LEAD, LOOKUP, shop

AUCKLAND = "Pacific/Auckland"


def say(h, text, zone, by="UASK", **fields):
    message = MessageReceived(author=Person(id=by, is_member=True), text=text, timezone=zone, **fields)
    h._run(h._deployment.receive(message))


@pytest.mark.parametrize(
    ("zone", "shown"),
    [
        (AUCKLAND, "Tuesday 2030-01-08 07:00 UTC+13:00, Pacific/Auckland"),
        ("Asia/Calcutta", "Monday 2030-01-07 23:30 UTC+05:30, Asia/Calcutta"),
        (utc_offset("Mon, 7 Jan 2030 10:00:00 -0800 (PST)"), "Monday 2030-01-07 10:00 UTC-08:00"),
        *((utc_offset(date), "Monday 2030-01-07 18:00 UTC") for date in ("", "7 Jan 2030 10:00 +9900")),
        *((zone, "Monday 2030-01-07 18:00 UTC") for zone in ("UTC", "Mars/Base", "Europe", "../x", "+99")),
    ],
)
def test_a_moment_on_someones_clock(zone, shown):
    assert str(local_time(datetime(2030, 1, 7, 18, tzinfo=UTC), zone)) == shown


@pytest.mark.parametrize("style", ["native", "xml"])
def test_the_time_is_told_after_a_wait_and_each_request_extends_the_last(style):
    with Harness(shop(agent={"transcript": style}), script=[BIG, LOOKUP, "Done."]) as h:
        bodies = recording(h)
        say(h, "20 please", AUCKLAND)
        assert "Monday 2030-01-07 22:00 UTC+13:00, Pacific/Auckland" in h.seen[0].text
        say(h, "cc Ben", "Europe/Paris", by="UBY", intent="aside")
        h.advance("5h")
        h.approve(by=LEAD)
        assert "[It is now Tuesday 2030-01-08 03:00 UTC+13:00, Pacific/Auckland]\n" in h.seen[2].text
        assert [body.count(b"It is now") for body in bodies] == [0, 1, 1]
        for first, second in pairwise(json.loads(body)["messages"] for body in bodies):
            assert second[: len(first)] == first
        assert [rebuilt(h, step) for step in (1, 2, 3)] == bodies


def test_a_message_that_waited_out_a_pause_is_followed_by_the_time():
    with Harness(shop(), script=[BIG, "Waiting.", "Still."]) as h:
        h.say("20 please")
        h.say("well?")
        h._run(h._deployment.receive(Paused(author=Person(id=LEAD))))
        h.say("and now?", by="UASK")
        h.advance("3h")
        h._run(h._deployment.receive(Resumed(author=Person(id=LEAD))))
        assert [m.text for m in h.seen[-2:]] == [
            "[From UASK (member), Monday 2030-01-07 09:00 UTC]\nand now?",
            "[It is now Monday 2030-01-07 12:00 UTC]",
        ]


def test_a_sleep_until_a_local_time_allows_for_daylight_saving():
    with Harness(Agent("desk"), script=[Call("sleep", until="2030-04-08 09:00"), "Morning."]) as h:
        say(h, "remind me", AUCKLAND)
        h.advance("90d11h59m")
        assert h.status == "sleeping"
        h.advance("1m")
        assert h.seen[-1].text.startswith("[It is now Monday 2030-04-08 09:00 UTC+12:00, Pacific/Auckland]")


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("2030-03-31 02:30", "2030-03-31 01:30"),
        ("2030-10-27T02:30", "2030-10-27 00:30"),
        ("2030-07-01 09:00-04:00", "2030-07-01 13:00"),
    ],
)
def test_a_skipped_time_a_repeated_one_and_one_with_an_offset(text, utc):
    assert f"{moment(text, 'Europe/Paris'):%Y-%m-%d %H:%M}" == utc


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({}, "Give either"),
        ({"until": "9am"}, "not a date and time"),
        ({"until": "2030-01-07 21:00"}, "it is now Monday 2030-01-07 22:00"),
    ],
)
def test_a_sleep_that_cannot_be_says_why(arguments, error):
    with Harness(Agent("desk"), script=[Call("sleep", **arguments), "Sorry."]) as h:
        say(h, "remind me", AUCKLAND)
        assert error in h.seen[-1].text


def test_a_child_and_a_stage_get_the_time_in_their_parents_zone():
    stages = Pipeline("report", stages=[Agent("writer")])
    script = [Call("helper", task="a"), "A.", Call("report", task="b"), "B.", "Done."]
    with Harness(Agent("desk", tools=[Agent("helper"), stages]), script=script) as h:
        bodies = recording(h)
        say(h, "go", AUCKLAND)
        told = b"[It is now Monday 2030-01-07 22:00 UTC+13:00, Pacific/Auckland]"
        assert [told in body for body in bodies] == [False, True, False, True, False]


def test_an_apps_own_templates_need_not_know_of_the_time(tmp_path):
    (tmp_path / "message.jinja").write_text('{{ said.at.strftime("%H:%M UTC") }} {{ said.text }}')
    (tmp_path / "result.jinja").write_text("{{ outcome.status }}")
    with Harness(Agent("desk", prompts=tmp_path), script=[Call("sleep", duration="1m"), "Up."]) as h:
        say(h, "wait", "+0100")
        h.advance("1m")
        assert h.seen[0].text == "09:00 UTC wait"
        assert h.seen[-1].text == "[It is now Monday 2030-01-07 10:01 UTC+01:00]\nwoke"


def test_a_thread_from_before_local_times_goes_on_with_its_words_unchanged():
    with Harness(shop(), script=[BIG, "Done."]) as h:
        bodies = recording(h)
        with pytest.MonkeyPatch.context() as older:
            older.setattr("sayso.runtime.steps.admitting.local_time", lambda *_: None)
            older.setattr("sayso.runtime.steps.model.time_to_tell", lambda *_: None)
            h.say("20 please", by="UANA")
        h.approve(by=LEAD)
        assert h.seen[0].text == "[From UANA (member), 2030-01-07 09:00 UTC]\n20 please"
        assert h.seen[-1].text.startswith("[It is now Monday 2030-01-07 09:00 UTC]")
        assert [rebuilt(h, step) for step in (1, 2)] == bodies


def test_a_schedule_is_told_its_own_day():
    morning = Schedule("morning", cron="0 7 * * *", prompt="Report", timezone=AUCKLAND)
    with Harness(Agent("desk"), script=["Fine."]) as h:
        bodies = recording(h)
        h.advance("9h")
        h._run(start_schedule(h._deployment.runtime, morning, "1"))
        h.advance("1s")
        h._run(h._deployment.settle())
        assert b"Tuesday 2030-01-08 07:00 UTC+13:00, Pacific/Auckland" in bodies[0]
