"""The stand-in's Web API, through the real Slack client."""

import aiohttp
import pytest
from slack_sdk.errors import SlackApiError
from slack_sdk.http_retry.builtin_async_handlers import AsyncRateLimitErrorRetryHandler
from slack_sdk.web.async_client import AsyncWebClient

from sayso.adapters.sandbox import SlackStandIn
from sayso.adapters.sandbox.slack.web_api import TIER_2, TokenBucket

METADATA = {"event_type": "sent", "event_payload": {"id": "s1"}}
DIVIDER = [{"type": "divider"}]


@pytest.fixture
async def slack():
    async with SlackStandIn() as slack:
        slack.add_user("UANN", "ann", email="ann@example.com")
        slack.add_user("UBEN", "ben", guest=True)
        slack.add_user("UEXT", "eve", email="eve@example.org", external=True)
        slack.add_channel("CHELP", "help")
        slack.add_channel("CLEADS", "leads", private=True, members=["UANN"])
        slack.add_channel("CAWAY", "away", joined=False)
        slack.add_channel("CSECRET", "secret", private=True, joined=False)
        slack.add_channel("COLD", "old").archived = True
        yield slack


@pytest.fixture
def client(slack):
    return AsyncWebClient(slack.bot_token, base_url=slack.api_url, retry_handlers=[])


async def refused(call):
    with pytest.raises(SlackApiError) as caught:
        await call
    return caught.value.response


def texts(page):
    return [message["text"] for message in page["messages"]]


async def test_arguments_come_by_query_form_or_json(slack, client):
    for style in ("params", "data", "json"):
        await client.api_call("chat.postMessage", **{style: {"channel": "CHELP", "text": style}})

    assert [message.text for message in slack.messages("CHELP")] == ["params", "data", "json"]
    assert slack.calls[0] == ("chat.postMessage", {"channel": "CHELP", "text": "params"}, None)


async def test_each_token_opens_only_its_own_methods(slack, client):
    identity = await client.auth_test()
    assert (identity["user_id"], identity["team_id"]) == (slack.bot_user_id, slack.team_id)
    assert set(identity.headers["x-oauth-scopes"].split(",")) == slack.scopes

    swapped = await refused(client.apps_connections_open(app_token=slack.bot_token))
    assert swapped["error"] == "not_allowed_token_type"
    for token, error in [
        (None, "not_authed"),
        ("xoxb-1", "invalid_auth"),
        (slack.app_token, swapped["error"]),
    ]:
        assert (await refused(AsyncWebClient(token, base_url=slack.api_url).auth_test()))["error"] == error
    assert slack.bot_token not in repr(slack.calls)


@pytest.mark.parametrize(
    ("method", "arguments", "error"),
    [
        ("chat.shout", {}, "unknown_method"),
        ("chat.postMessage", {"channel": "CAWAY", "text": "x"}, "not_in_channel"),
        ("chat.postMessage", {"channel": "CSECRET", "text": "x"}, "channel_not_found"),
        ("chat.postMessage", {"channel": "#nowhere", "text": "x"}, "channel_not_found"),
        ("chat.postMessage", {"channel": "COLD", "text": "x"}, "is_archived"),
        ("chat.postMessage", {"text": "x"}, "invalid_arguments"),
        ("chat.postMessage", {"channel": "CHELP", "text": "x", "thread_ts": 1.5}, "invalid_arguments"),
        ("chat.postMessage", {"channel": "CHELP", "blocks": []}, "no_text"),
        ("chat.postMessage", {"channel": "CHELP", "blocks": "["}, "invalid_blocks_format"),
        ("chat.postMessage", {"channel": "CHELP", "blocks": [{"type": "poem"}]}, "invalid_blocks"),
        (
            "chat.postMessage",
            {"channel": "CHELP", "text": "x", "markdown_text": "x"},
            "markdown_text_conflict",
        ),
        ("chat.postMessage", {"channel": "CHELP", "markdown_text": "x" * 12_001}, "msg_too_long"),
        ("chat.postEphemeral", {"channel": "CLEADS", "user": "UBEN", "text": "x"}, "user_not_in_channel"),
        ("chat.update", {"channel": "CHELP", "ts": "1.0", "text": "x"}, "message_not_found"),
        ("chat.update", {"channel": "#help", "ts": "1.0", "text": "x"}, "channel_not_found"),
        ("conversations.history", {"channel": "CAWAY"}, "not_in_channel"),
        ("conversations.history", {"channel": "CHELP", "cursor": "nonsense"}, "invalid_cursor"),
        ("conversations.history", {"channel": "CHELP", "oldest": "today"}, "invalid_ts_oldest"),
        ("conversations.replies", {"channel": "CHELP", "ts": "1.0"}, "thread_not_found"),
        ("conversations.list", {"types": "all"}, "invalid_types"),
        ("conversations.open", {"users": "UBOT"}, "cannot_dm_bot"),
        ("users.info", {"user": "UNOBODY"}, "user_not_found"),
        ("users.lookupByEmail", {"email": "eve@example.org"}, "users_not_found"),
        ("usergroups.users.list", {"usergroup": "S1"}, "no_such_subteam"),
    ],
)
async def test_it_refuses_what_slack_refuses(slack, client, method, arguments, error):
    assert (await refused(client.api_call(method, json=arguments)))["error"] == error
    assert slack.calls[-1].error == error
    assert slack.messages("CHELP") == []


@pytest.mark.parametrize(
    ("method", "arguments", "scope"),
    [
        ("chat.postMessage", {"channel": "CHELP", "text": "x"}, "chat:write"),
        ("conversations.history", {"channel": "CHELP"}, "channels:history"),
        ("conversations.history", {"channel": "CLEADS"}, "groups:history"),
        ("conversations.info", {"channel": "CLEADS"}, "groups:read"),
        ("conversations.members", {"channel": "CHELP"}, "channels:read"),
        ("conversations.list", {"types": "public_channel,im"}, "im:read"),
        ("conversations.open", {"users": "UANN"}, "im:write"),
        ("users.lookupByEmail", {"email": "ann@example.com"}, "users:read.email"),
        ("usergroups.list", {}, "usergroups:read"),
    ],
)
async def test_a_missing_scope_is_named(slack, client, method, arguments, scope):
    await client.api_call(method, params=arguments)
    slack.scopes.remove(scope)

    answer = await refused(client.api_call(method, params=arguments))

    assert (answer["error"], answer["needed"]) == ("missing_scope", scope)


async def test_a_post_finds_its_channel_by_name_or_by_person(slack, client):
    by_name = await client.chat_postMessage(channel="#help", text="a &amp; b", unfurl_links=False)
    by_person = await client.chat_postMessage(channel="UANN", markdown_text="**hi**")

    assert (by_name["channel"], by_person["channel"]) == ("CHELP", slack.dm("UANN"))
    assert (await client.conversations_open(users=["UANN"]))["channel"]["id"] == slack.dm("UANN")
    (message,) = slack.messages("CHELP")
    assert (message.shown, message.from_bot, message.arguments["unfurl_links"]) == ("a & b", True, False)


async def test_what_slack_drops_without_refusing(slack, client):
    misnamed = METADATA | {"event_type": "sayso.sent"}

    answer = await client.chat_postMessage(
        channel="CHELP", text="x" * 40_001, metadata=misnamed, thread_ts="1.0"
    )

    (message,) = slack.messages("CHELP")
    assert (len(message.text), message.metadata, message.thread_ts) == (40_000, None, None)
    assert answer["warning"] == "invalid_metadata_schema"


async def test_an_update_keeps_metadata_counts_bytes_and_touches_only_our_posts(slack, client):
    ts = (await client.chat_postMessage(channel="CHELP", text="a", blocks=DIVIDER, metadata=METADATA))["ts"]
    theirs = await slack.say("UANN", "CHELP", "mine")

    await client.chat_update(channel="CHELP", ts=ts, text="é" * 2000)
    too_long = await refused(client.chat_update(channel="CHELP", ts=ts, text="é" * 2001))
    not_ours = await refused(client.chat_update(channel="CHELP", ts=theirs.ts, text="b"))

    ours = slack.messages("CHELP")[0]
    assert (ours.text, ours.blocks, ours.metadata) == ("é" * 2000, [], METADATA)
    assert (too_long["error"], not_ours["error"]) == ("msg_too_long", "cant_update_message")


async def test_a_thread_is_read_in_pages_each_led_by_its_root(slack, client):
    root = await slack.say("UANN", "CHELP", "root")
    one, _, three = [await slack.say("UANN", "CHELP", text, thread_ts=root.ts) for text in "123"]
    thread = {"channel": "CHELP", "ts": root.ts}
    between = thread | {"oldest": one.ts, "latest": three.ts}

    pages = [texts(page) async for page in await client.conversations_replies(**thread, limit=2)]

    assert pages == [["root", "1", "2"], ["root", "3"]]
    assert texts(await client.conversations_replies(**between)) == ["root", "2"]
    assert texts(await client.conversations_replies(**between, inclusive=True)) == ["root", "1", "2", "3"]


async def test_history_is_newest_first_without_replies_or_unrequested_metadata(slack, client):
    root = await slack.say("UANN", "CHELP", "first")
    await slack.say("UANN", "CHELP", "reply", thread_ts=root.ts)
    await client.chat_postMessage(channel="CHELP", text="second", metadata=METADATA)
    await client.chat_postEphemeral(channel="CHELP", user="UANN", text="psst")

    plain = await client.conversations_history(channel="CHELP")
    full = await client.conversations_history(channel="CHELP", include_all_metadata=True)

    assert texts(plain) == ["second", "first"]
    assert plain["messages"][1]["reply_count"] == 1
    assert plain["messages"][0]["metadata"] == {"event_type": "sent"}
    assert full["messages"][0]["metadata"] == METADATA


async def test_channels_are_listed_and_described(slack, client):
    slack.add_channel("CBOTH", "both", shared=True)

    listed = await client.conversations_list(types="public_channel,private_channel", exclude_archived=True)

    assert [channel["name"] for channel in listed["channels"]] == ["help", "leads", "away", "both"]
    assert (await client.conversations_info(channel="CBOTH"))["channel"]["is_ext_shared"]
    assert (await client.conversations_members(channel="CLEADS"))["members"] == ["UANN", "UBOT"]


async def test_people_are_described_as_far_as_the_scopes_allow(slack, client):
    ann, ben, eve = [(await client.users_info(user=id))["user"] for id in ("UANN", "UBEN", "UEXT")]
    assert (await client.users_lookupByEmail(email="Ann@example.com"))["user"] == ann
    assert (ann["profile"]["email"], ann["is_restricted"], ben["is_restricted"]) == (
        "ann@example.com",
        False,
        True,
    )
    assert eve["team_id"] != slack.team_id

    slack.scopes.remove("users:read.email")
    assert "email" not in (await client.users_info(user="UANN"))["user"]["profile"]


async def test_groups_need_a_paid_plan(slack, client):
    group = slack.add_group("leads", ["UANN"])
    assert "users" not in (await client.usergroups_list())["usergroups"][0]
    assert (await client.usergroups_list(include_users=True))["usergroups"][0]["users"] == ["UANN"]
    slack.add_group("leads", ["UBEN"])
    assert (await client.usergroups_users_list(usergroup=group.id))["users"] == ["UBEN"]

    slack.paid_plan = False
    assert (await refused(client.usergroups_users_list(usergroup=group.id)))[
        "error"
    ] == "plan_upgrade_required"


async def test_a_planned_failure_or_an_outage_applies_nothing_and_passes(slack, client):
    slack.fail("chat.postMessage", "internal_error", times=2)
    for _ in range(2):
        assert (await refused(client.chat_postMessage(channel="CHELP", text="no")))[
            "error"
        ] == "internal_error"
    slack.down = True
    assert (await refused(client.chat_postMessage(channel="CHELP", text="no"))).status_code == 503
    slack.down = False

    await client.chat_postMessage(channel="CHELP", text="yes")

    assert [message.text for message in slack.messages("CHELP")] == ["yes"]
    with pytest.raises(ValueError, match="no method"):
        slack.fail("chat_postMessage", "internal_error")


async def test_a_call_whose_reply_is_lost_has_still_happened(slack, client):
    slack.lose_reply("chat.postMessage")

    with pytest.raises(aiohttp.ClientConnectionError):
        await client.chat_postMessage(channel="CHELP", text="landed")

    assert [message.text for message in slack.messages("CHELP")] == ["landed"]


async def test_coming_back_before_retry_after_is_limited_again_and_recorded(slack, client):
    slack.rate_limit("auth.test", retry_after=60)

    first, second = await refused(client.auth_test()), await refused(client.auth_test())

    assert (first.status_code, first.headers["Retry-After"], second.status_code) == (429, "60", 429)
    assert [call.method for call in slack.too_soon] == ["auth.test"]


async def test_a_client_that_waits_out_a_limit_gets_through(slack, client):
    client.retry_handlers.append(AsyncRateLimitErrorRetryHandler())
    slack.rate_limit("auth.test", retry_after=0)

    await client.auth_test()

    assert [call.error for call in slack.calls] == ["ratelimited", None]
    assert slack.too_soon == []


async def test_posting_is_limited_channel_by_channel(client):
    async def flood():
        for _ in range(200):
            await client.chat_postMessage(channel="CHELP", text="x")

    assert (await refused(flood())).headers["Retry-After"] == "1"
    assert (await client.chat_postMessage(channel="CLEADS", text="x"))["ok"]


async def test_rate_limits_can_be_turned_off():
    async with SlackStandIn(rate_limits=False) as slack:
        client = AsyncWebClient(slack.bot_token, base_url=slack.api_url)
        for _ in range(TIER_2.burst * 2):
            assert (await client.usergroups_list())["ok"]


def test_an_allowance_gives_its_burst_and_then_its_rate():
    allowance = TokenBucket(TIER_2)

    assert [allowance.spend(now=0) for _ in range(21)] == [0] * 20 + [3]
    assert [allowance.spend(now=3), allowance.spend(now=3)] == [0, 3]


async def test_joined_channels_are_the_apps_own_or_those_of_a_person_that_it_can_see(slack, client):
    async def names(**arguments):
        pages = await client.users_conversations(types="public_channel,private_channel", **arguments)
        return [[channel["name"] for channel in page["channels"]] async for page in pages]

    assert await names() == [["help", "leads", "old"]]
    assert await names(user="UBEN") == [["help", "away", "old"]]
    assert await names(limit=2, exclude_archived=True) == [["help", "leads"], []]


async def test_a_large_channel_is_counted_at_once_and_listed_in_pages(slack, client):
    slack.add_channel("CALL", "all", members=[f"U{number}" for number in range(2000)])

    about = await client.conversations_info(channel="CALL", include_num_members=True)
    pages = await client.conversations_members(channel="CALL", limit=5000)

    assert about["channel"]["num_members"] == 2001
    assert [len(page["members"]) async for page in pages] == [999, 999, 3]


async def test_a_reply_lands_in_the_channel_once_nothing_is_left_of_its_thread(slack, client):
    root = await slack.say("UANN", "CHELP", "root")
    reply = await client.chat_postMessage(channel="CHELP", thread_ts=root.ts, text="one")
    await slack.delete(root)
    assert [message.deleted for message in slack.messages("CHELP")] == [True, False]

    await client.chat_delete(channel="CHELP", ts=reply["ts"])
    stray = await client.chat_postMessage(channel="CHELP", thread_ts=root.ts, text="two")

    assert ("thread_ts" in reply["message"], "thread_ts" in stray["message"]) == (True, False)
    assert [(message.text, message.thread_ts) for message in slack.messages("CHELP")] == [("two", None)]
