import asyncio
import re

import aiohttp
import pytest

from sayso import Agent, Approval, Bot
from tests.adapters.sms.conftest import CUSTOMER, ON_CALL, SECOND
from tests.support.model_server import Call
from tests.support.shop import shop


def other_than(code):
    return "1001" if code == "1000" else "1000"


async def test_an_approval_takes_two_texts_to_each_person(phones):
    await phones.start(env={"SMS_ALLOW": CUSTOMER})
    code = await phones.ask()
    (request,) = phones.received(ON_CALL)
    assert re.sub(r"until .*", "until", request) == (
        "Approval needed: Give a coupon\nAmount: 20\n"
        f"  <- from the message of {CUSTOMER} (an outsider)\n"
        f'From {CUSTOMER} (an outsider): "A coupon for $20"\n'
        f"Reply YES {code}, or NO {code} and a reason. Open until"
    )
    (outcome,) = await phones.text(ON_CALL, f"yes{code}!")
    assert outcome.startswith(f"Give a coupon: Approved by {ON_CALL}.")
    assert phones.given == [20]
    assert phones.received(CUSTOMER)[1:] == ["Result: gave 20"]
    assert not re.search(
        rf"YES {code}", "".join(await phones.bot.runtime.store.texts(phones.thread_of(CUSTOMER)))
    )


async def test_a_no_carries_its_reason_and_a_late_yes_is_told_so(phones):
    await phones.start()
    code = await phones.ask()
    (outcome,) = await phones.text(ON_CALL, f"No {code} - 20 is too much")
    assert outcome == f"Give a coupon: Rejected by {ON_CALL}: 20 is too much."
    (late,) = await phones.text(ON_CALL, f"YES {code}")
    assert f"already rejected by {ON_CALL}" in late
    assert not phones.given


async def test_whatever_is_no_vote_gets_help_and_decides_nothing(phones):
    await phones.start(by=[ON_CALL, SECOND], env={"SMS_ALLOW": f"{CUSTOMER}, {ON_CALL}"})
    code = await phones.ask()
    for text, help in {
        "Yes": "A vote needs a word and its request's code",
        f"YES {other_than(code)}": "No request of yours has that code",
        f"YES {code} if finance agrees": "I could not read that as a decision",
        code: "I could not read that as a decision",
        f"Liked “{phones.received(ON_CALL)[0]}”": "A vote needs a word",
    }.items():
        (reply,) = await phones.text(ON_CALL, text)
        assert reply.startswith(help)
        assert f"Reply YES {code}" in reply
    assert await phones.text(ON_CALL, "Where is order 77?") == ["You said: Where is order 77?"]
    assert await phones.text("+15550000001", f"YES {code}") == []
    assert await phones.text(CUSTOMER, f"YES {code}") == [f"You said: YES {code}"]
    if phones.code(SECOND) != code:
        assert "No request of yours" in (await phones.text(SECOND, f"YES {code}"))[0]
    assert not phones.given


async def test_a_burst_of_guesses_locks_the_number_for_a_while(phones):
    await phones.start()
    code = await phones.ask()
    guesses = [phones.write(ON_CALL, f"YES {guess}") for guess in range(100_000, 100_030)]
    await asyncio.gather(*map(phones.offer, guesses))
    assert sum("No request of yours" in text for text in phones.received(ON_CALL)) == 4
    await phones.text(ON_CALL, f"YES {code}")
    assert not phones.given
    assert "Too many wrong codes" in phones.received(ON_CALL)[-1]
    await phones.bot.settle(3600)
    await phones.text(ON_CALL, f"YES {code}")
    assert phones.given == [20]


async def test_many_open_requests_each_have_a_code_of_their_own(phones):
    await phones.start()
    codes = [await phones.ask(20 + n, by=f"+155598701{n:02}") for n in range(6)]
    assert len(set(codes)) == 6
    assert [len(code) for code in codes] == [4, 4, 4, 6, 6, 6]
    assert "And 3 more." in (await phones.text(ON_CALL, "yes"))[0]
    await phones.text(ON_CALL, f"YES {codes[4]}")
    assert phones.given == [24]


async def test_an_edit_needs_a_new_code(phones):
    await phones.start(by=[ON_CALL, "ULEAD"], editable=["amount"])
    old = await phones.ask()
    card = phones.slack.messages(phones.slack.dm("ULEAD"))[-1]
    phones.slack.request_url = f"{phones.bot.url}/slack/events"
    await phones.slack.click("ULEAD", card, "Edit")
    await phones.slack.until(lambda: phones.slack.modal("ULEAD"))
    await phones.slack.submit("ULEAD", amount="15")
    await phones.bot.settle()
    _, again = phones.received(ON_CALL)
    assert "Amount: 15\n" in again
    assert "Amount, before the edit: 20" in again
    assert "has changed since" in (await phones.text(ON_CALL, f"YES {old}"))[0]
    assert not phones.given
    await phones.text(ON_CALL, f"YES {phones.code(ON_CALL)}")
    assert phones.given == [15]


async def test_reminders_and_escalation_text_only_those_who_are_awaited(phones):
    await phones.start(quorum=2, by=[ON_CALL, "+15551230002"], remind="1h", escalate=("90m", [SECOND]))
    code = await phones.ask()
    await phones.bot.settle(3601)
    assert phones.received(ON_CALL)[1:] == [
        f"Still waiting: Give a coupon. Reply YES {code}, or NO {code} and a reason."
    ]
    assert await phones.text(ON_CALL, f"YES {code}") == ["Your approval is counted. It needs 1 more."]
    await phones.bot.settle(1800)
    await phones.bot.settle(1800)
    assert len(phones.received(ON_CALL)) == 3
    await phones.text(SECOND, f"YES {phones.code(SECOND)}")
    assert phones.given == [20]
    assert [len(phones.received(number)) for number in (ON_CALL, SECOND)] == [4, 3]


async def test_an_approver_hears_that_the_action_failed_or_the_request_expired(phones):
    await phones.start(expires="1h")
    told = await phones.text(ON_CALL, f"YES {await phones.ask(13)}")
    assert "The shop is closed" in told[-1]
    assert len(told) <= 2
    code = await phones.ask()
    await phones.bot.settle(3601)
    assert phones.received(ON_CALL)[-1].startswith("Give a coupon: Expired.")
    assert "has expired" in (await phones.text(ON_CALL, f"YES {code}"))[0]


@pytest.mark.parametrize(
    ("policy", "asker"),
    [
        ({}, ON_CALL),
        ({"then": [Approval(by="ULEAD")]}, CUSTOMER),
        ({"by": lambda: ON_CALL, "sms": False}, CUSTOMER),
    ],
)
async def test_a_number_that_could_not_vote_is_not_asked(phones, policy, asker):
    await phones.start(**policy)
    await phones.text(asker, "A coupon for $20")
    assert "no_approver" in phones.heard
    assert not any("Reply YES" in text for text in phones.received(ON_CALL))


async def test_an_action_in_doubt_takes_its_own_words(phones):
    def lost(amount):
        raise ConnectionError("the line went dead")

    await phones.start(shop(lost, approval=Approval(by=ON_CALL, sms=True), public=True))
    await phones.text(ON_CALL, f"YES {await phones.ask()}")
    code = phones.code(ON_CALL)
    assert (
        f"IT HAPPENED {code}, RUN AGAIN {code} or GIVE UP {code}"
        in (await phones.text(ON_CALL, f"YES {code}"))[0]
    )
    assert "Confirmed as done" in (await phones.text(ON_CALL, f"it happened {code}"))[0]


async def test_one_text_decides_a_batch_of_a_child_agent(phones):
    def brain(messages):
        if messages[-1].role == "tool" or messages[-1].text.startswith("[Result"):
            return "Finished"
        if "Give both" in messages[-1].text:
            return [Call("coupon", amount=20), Call("coupon", amount=30)]
        return Call("shop", task="Give both")

    child = shop(
        phones.give,
        approval=Approval(by=ON_CALL, sms=True, batch=True),
        public=True,
        agent={"description": "Gives coupons."},
    )
    phones.brain = brain
    await phones.start(Agent("front", tools=[child]))
    code = await phones.ask()
    (request,) = phones.received(ON_CALL)
    assert "2 rows" in request
    assert "That decides every row." in request
    assert len(await phones.text(ON_CALL, f"YES {code}")) == 1
    assert phones.given == [20, 30]
    assert phones.received(CUSTOMER)[-1] == "Finished"


async def test_a_program_can_reach_a_phone_only_under_a_named_policy(phones):
    async def ask(**body):
        url, headers = f"{phones.bot.url}/v1/requests", {"Authorization": "Bearer the-programs-own-token"}
        async with aiohttp.request(
            "POST", url, json={"title": "Deploy v2", **body}, headers=headers
        ) as response:
            await phones.bot.settle()
            return await response.json()

    bot = Bot(policies={"deploy": Approval(by=ON_CALL, sms=True)})
    await phones.start(
        bot, env={"SAYSO_API_TOKEN": "the-programs-own-token", "SAYSO_ADMIN_TOKEN": "the-admins-own-token"}
    )
    assert "only under a named `policy`" in str(await ask(by=[ON_CALL]))
    asked = await ask(policy="deploy", details={"notes": "Many changes. " * 200})
    assert f"see all of it at {phones.bot.url}/console/requests/{asked['id']}" in phones.received(ON_CALL)[0]
    assert "Deploy v2: Approved" in (await phones.text(ON_CALL, f"YES {phones.code(ON_CALL)}"))[0]


async def test_an_approver_who_is_asked_a_question_of_their_own_can_just_say_yes(phones):
    await phones.start()
    await phones.ask()
    phones.brain = lambda messages: (
        "Noted" if len(messages) > 2 else Call("ask_human", question="Order 77?", choices=["Yes", "Cancel"])
    )
    assert await phones.text(ON_CALL, "Where is my order?") == [
        'Order 77?\n- Yes\n- Cancel (reply "I choose Cancel")'
    ]
    assert await phones.text(ON_CALL, "Yes") == ["Noted"]
    assert not phones.given
