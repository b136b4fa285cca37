"""A workspace of a company's size, with Slack's rate limits on."""

import asyncio
from collections import Counter

import pytest

from sayso.adapters.sandbox import SlackStandIn
from sayso.adapters.sandbox.slack.methods import request
from sayso.adapters.sandbox.slack.workspace import Message
from tests.support.company import Clock, add_channels, add_people, address_of, answered
from tests.support.workspace import CHANNEL, Conversation, furnish

CROWD = [f"UCROWD{number}" for number in range(30_000)]


@pytest.fixture
async def slack():
    async with SlackStandIn() as slack:
        furnish(slack)
        yield slack
        assert not slack.fetched


@pytest.fixture
def clock(slack, monkeypatch):
    return Clock(slack, monkeypatch)


@pytest.fixture
def short_pages(monkeypatch):
    """Slack may give fewer than it is asked for. This makes a listing of minutes out of a few items."""
    monkeypatch.setattr(request, "MAX_PAGE", 1)


def cards(slack, *channels):
    """In these channels, or else in all."""
    messages = (message for channel in channels or slack.channels for message in slack.messages(channel))
    return [message for message in messages if "Amount: 20" in message.shown]


async def approve(slack, clock, bot, user, card, *, within=0):
    await slack.click(user, card, "Approve")
    await clock.until(bot, lambda: all("Done." in each.shown for each in cards(slack)), within=within)


async def test_a_name_among_5000_channels(start, slack, clock):
    add_channels(slack, 3000, joined=False)
    add_channels(slack, 2000, prefix="OURS")
    slack.add_channel("CLEADS", "leads", private=True, members=["ULEAD"])
    bot = await start(post_to="#leads")
    await Conversation.start(slack, "a $20 coupon")
    await clock.until(bot, lambda: cards(slack, "CLEADS"), within=0)
    assert [card.channel for card in cards(slack)] == ["CLEADS", slack.dm("ULEAD2")]
    await approve(slack, clock, bot, "ULEAD", cards(slack)[0])
    own = [call for call in answered(slack, "users.conversations") if "user" not in call.arguments]
    assert len(own) == 3
    assert not answered(slack, "conversations.list")


@pytest.mark.parametrize("private", [False, True])
async def test_a_channel_of_30000_takes_a_call_for_each_approver(start, slack, clock, private):
    slack.add_channel("CALL", "all", private=private, members=[*CROWD, "UASK", "ULEAD"])
    bot = await start()
    talk = await Conversation.start(slack, "a $20 coupon", channel="CALL")
    (card,) = await clock.until(bot, lambda: talk.posts, within=0)
    assert [each.channel for each in cards(slack)] == ["CALL", slack.dm("ULEAD2")]
    await approve(slack, clock, bot, "ULEAD", card)
    calls = Counter(call.method for call in slack.calls if "conversations" in call.method)
    assert calls == {"conversations.info": 1, "users.conversations": 2}


@pytest.mark.parametrize("why", ["many approvers", "many channels", "rate limit"])
async def test_one_page_of_members_is_read_and_whoever_is_not_on_it_gets_a_copy(start, slack, clock, why):
    first = add_people(slack, "OK", 30 if why == "many approvers" else 1)
    if why == "many channels":
        add_channels(slack, 1000)
    elif why == "rate limit":
        slack.rate_limit("users.conversations", retry_after=60)
    slack.add_channel("CALL", "all", members=[*first, *CROWD, "UASK"])
    bot = await start(by=[*first, "ULEAD"])
    await Conversation.start(slack, "a $20 coupon", channel="CALL")
    await bot.settle()
    assert [card.channel for card in cards(slack)] == ["CALL", slack.dm("ULEAD")]
    assert len(answered(slack, "conversations.members")) == 1
    assert len(answered(slack, "users.conversations")) == (2 if why == "many channels" else 0)


async def test_100_approvers_who_are_not_in_the_channel(start, slack, clock):
    approvers = add_people(slack, "OK", 100)
    slack.add_group("many", approvers)
    slack.channels[CHANNEL].members = [*CROWD, "UASK"]
    bot = await start(by=["@many"])
    talk = await Conversation.start(slack, "a $20 coupon")
    await clock.until(bot, lambda: talk.posts, within=0)
    main, *copies = sorted(cards(slack), key=lambda card: card.ts)
    assert main.channel == CHANNEL
    assert sorted(card.channel for card in copies) == sorted(map(slack.dm, approvers))
    assert not answered(slack, "conversations.open")


async def test_many_addresses_do_not_hold_up_a_request_that_has_only_private_cards(start, slack, clock):
    (first, last), strangers = add_people(slack, "OK", 2), [f"{n}@example.org" for n in range(98)]
    bot = await start(by=[address_of(first), *strangers, address_of(last)])
    await Conversation.start(slack, "a $20 coupon", by="UGUEST")
    assert await clock.until(bot, lambda: len(cards(slack)), within=0) == 1
    await clock.until(bot, lambda: len(cards(slack)) == 2, within=90)


async def test_30_requests_at_once_in_a_channel_of_2000(start, slack, clock):
    askers = add_people(slack, "ASK", 30)
    slack.channels[CHANNEL].members = [*CROWD[:2000], *askers, "ULEAD"]
    bot = await start()
    await asyncio.gather(*(Conversation.start(slack, "a $20 coupon", by=user) for user in askers))
    await clock.until(bot, lambda: cards(slack, CHANNEL), within=0)
    await clock.until(bot, lambda: len(cards(slack)) == 60, within=30)
    assert len(cards(slack, slack.dm("ULEAD2"))) == 30
    shared = ("usergroups.list", "conversations.info", "users.conversations")
    assert [len(answered(slack, method)) for method in shared] == [1, 1, 2]
    await slack.click("ULEAD", cards(slack, CHANNEL)[-1], "Approve")
    await clock.until(bot, lambda: any("gave 20" in m.shown for m in slack.messages(CHANNEL)), within=30)


async def test_look_ups_that_take_minutes_are_each_made_once(start, slack, clock):
    (inside, outside), strangers = add_people(slack, "OK", 2), [f"{n}@example.org" for n in range(160)]
    slack.channels[CHANNEL].members = ["UASK", inside]
    bot = await start(by=[*strangers, address_of(inside), address_of(outside)])
    await Conversation.start(slack, "a $20 coupon")
    await clock.until(bot, lambda: cards(slack), within=0)
    await clock.until(bot, lambda: len(cards(slack)) == 2, within=180)
    assert [card.channel for card in cards(slack)] == [CHANNEL, slack.dm(outside)]
    assert clock.seconds > 60
    asked = Counter(str(call[:2]) for call in slack.calls if call.error in (None, "users_not_found"))
    assert [call for call, times in asked.items() if times > 1 and "info" not in call] == []


async def test_a_cursor_that_has_expired_starts_the_listing_again(start, slack, clock, short_pages):
    add_channels(slack, 55)
    slack.add_channel("CLEADS", "leads")
    bot = await start(by=["ULEAD"], post_to="#leads")
    await Conversation.start(slack, "a $20 coupon")
    await bot.settle()
    slack.fail("users.conversations", "invalid_cursor")
    await clock.until(bot, lambda: cards(slack, "CLEADS"), within=180)
    first_pages = [
        call
        for call in answered(slack, "users.conversations")
        if not {"cursor", "user"} & set(call.arguments)
    ]
    assert len(first_pages) == 2


async def test_a_long_thread_is_read_through_its_rate_limits(start, slack, clock, model, short_pages):
    talk = Conversation(slack, slack.post("UBY", CHANNEL, "the root"))
    for user in add_people(slack, "SAID", 60):
        slack.post(user, CHANNEL, f"words of {user}", thread_ts=talk.root.ts)
    bot = await start()
    await talk.say(f"<@{slack.bot_user_id}> sum up")
    await clock.until(bot, lambda: talk.posts, within=180)
    assert all(words in model.requests[0] for words in (b"the root", b"words of USAID59"))
    assert len(answered(slack, "conversations.replies")) == 61


async def test_a_lost_card_is_found_in_a_busy_channel(start, slack, clock, short_pages):
    busy = slack.add_channel("CLEADS", "leads", private=True)
    bot = await start(post_to="CLEADS")
    slack.lose_reply("chat.postMessage", times=2)
    await Conversation.start(slack, "a $20 coupon")
    await bot.settle()
    busy.messages += [Message(channel=busy.id, ts=slack.next_ts(), user="UBY") for _ in range(80)]
    await clock.until(bot, lambda: len(answered(slack, "conversations.history")) >= 81, within=90)
    await approve(slack, clock, bot, "ULEAD", cards(slack)[0])
    assert (len(cards(slack)), len(answered(slack, "conversations.history"))) == (1, 81)


async def test_a_card_is_drawn_without_its_groups_id(start, slack, clock):
    slack.rate_limit("usergroups.list", retry_after=60)
    bot = await start()
    talk = await Conversation.start(slack, "a $20 coupon")
    (card,) = await clock.until(bot, lambda: talk.posts, within=0)
    assert "@leads may decide" in card.shown
    await approve(slack, clock, bot, "ULEAD", card, within=90)
