"""Channels that are renamed, colleagues in a sister workspace, and addresses that Slack has not confirmed."""

from pathlib import Path

import pytest

from sayso import Agent, Bot
from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor.access import approvers
from sayso.adapters.cli.doctor.checks import examine
from sayso.adapters.slack import cache
from sayso.core.events import Admitted
from tests.support.company import answered
from tests.support.live import live
from tests.support.workspace import CHANNEL, Conversation, told

SSO = "sso@example.com"


@pytest.fixture
def forgetful(monkeypatch):
    """No look-up is fresh, as if minutes passed between them."""
    monkeypatch.setitem(cache.Cache.get.__kwdefaults__, "seconds", 0)


async def admitted(bot, slack, **where):
    talk = await Conversation.start(slack, "hello", **where)
    await bot.settle()
    return next(event for event in await bot.runtime.store.read(talk.id) if isinstance(event, Admitted))


def routed(*places):
    return Bot(Agent("general"), routes=dict.fromkeys(places, Agent("special")))


async def test_a_renamed_channel_keeps_its_route_after_a_restart(start, slack, model, tmp_path, caplog):
    async with live(routed("#Support"), slack, model, tmp_path):
        pass
    slack.channels[CHANNEL].name = "help"
    bot = await start(routed("#Support"))
    assert (await admitted(bot, slack)).agent == "special"
    assert "#support has been renamed #help" in caplog.text
    assert "matches no" not in caplog.text


async def test_a_route_that_matches_nothing_is_logged_and_works_once_it_does(start, slack, caplog, forgetful):
    bot = await start(routed("#later", "CGONE", "#support", CHANNEL))
    assert [line.split(",")[0] for line in caplog.messages if "matches no" in line] == ["#later", "CGONE"]
    later = slack.add_channel("CLATER", "later")
    for later.name in ("later", "sooner"):
        assert (await admitted(bot, slack, channel="CLATER")).agent == "special"


async def test_post_to_stays_with_its_channel_until_that_is_archived(start, slack, forgetful):
    first = slack.add_channel("CFIRST", "leads")
    bot = await start(post_to="#leads")

    async def cards_after_a_request():
        await Conversation.start(slack, "a $20 coupon")
        await bot.settle()
        return [len(slack.messages(each)) for each in ("CFIRST", "CSECOND")]

    second = slack.add_channel("CSECOND", "other")
    assert await cards_after_a_request() == [1, 0]
    first.name, second.name = "old-leads", "leads"
    assert await cards_after_a_request() == [2, 0]
    first.archived = True
    assert await cards_after_a_request() == [2, 1]


async def test_post_to_a_public_channel_that_the_bot_is_not_in(start, slack):
    slack.scopes.add("chat:write.public")
    slack.add_channel("CLEADS", "leads", joined=False, members=["ULEAD"])
    bot = await start(post_to="#leads")
    for _ in range(2):
        talk = await Conversation.start(slack, "a $20 coupon")
        await bot.settle()
    assert [len(slack.messages(at)) for at in ("CLEADS", slack.dm("ULEAD"), slack.dm("ULEAD2"))] == [2, 0, 2]
    assert len([call for call in answered(slack, "users.conversations") if "user" not in call.arguments]) <= 2
    await slack.click("ULEAD", slack.messages("CLEADS")[1], "Approve")
    await talk.shows("gave 20")


async def test_a_public_channel_is_found_without_the_scope_for_private_ones(start, slack, caplog):
    slack.scopes.remove("groups:read")
    bot = await start(routed("#support"))
    slack.channels[CHANNEL].name = "help"
    assert (await admitted(bot, slack)).agent == "special"
    assert "matches no" not in caplog.text


async def test_a_route_does_not_wait_for_a_listing_of_channels(start, slack, forgetful):
    slack.rate_limit("users.conversations", retry_after=60)
    bot = await start(routed("#support"))
    for slack.channels[CHANNEL].name in ("support", "help"):
        assert (await admitted(bot, slack)).agent == "special"


@pytest.mark.parametrize(
    ("teams", "members"), [("", []), ("TSISTER", ["USISTER"]), ("EGRID", ["USISTER", "UCOUSIN"])]
)
async def test_a_setting_makes_members_of_a_sister_workspace(start, slack, teams, members):
    slack.enterprise_id = "EGRID"
    people = [
        slack.add_user("USISTER", "Sister", email="sister@example.com", team_id="TSISTER"),
        slack.add_user("UCOUSIN", "Cousin", team_id="TCOUSIN"),
        slack.add_user("UTHEIRGUEST", "Their guest", team_id="TSISTER", guest=True),
        slack.add_user("UPARTNER", "Partner", external=True),
    ]
    bot = await start(environment={"SLACK_MEMBER_TEAMS": teams})
    found = [(await admitted(bot, slack, by=user.id)).person for user in people]
    assert [person.id for person in found if person.is_member] == members
    assert found[0].email == ("sister@example.com" if teams else None)


@pytest.mark.parametrize(
    ("user", "remedy"),
    [
        ({"email_confirmed": False}, f"add {SSO}=USSO to SLACK_ADDRESSES"),
        ({"team_id": "TSISTER"}, "add TSISTER to SLACK_MEMBER_TEAMS"),
    ],
)
async def test_an_address_that_cannot_approve_gets_no_card_and_is_logged(start, slack, caplog, user, remedy):
    slack.add_user("USSO", "Single", email=SSO, **user)
    slack.channels[CHANNEL].members = ["UASK", "ULEAD"]
    bot = await start(by=[SSO, "ULEAD"])
    card = await (await Conversation.start(slack, "a $20 coupon")).card()
    await bot.settle()
    assert not slack.messages(slack.dm("USSO"))
    assert remedy in caplog.text
    slack.channels[CHANNEL].members.append("USSO")
    await slack.click("USSO", card, "Approve")
    await bot.settle()
    assert (len(slack.ephemerals("USSO")), "Approve" in card.buttons) == (1, True)


async def test_slack_addresses_lets_only_the_named_user_approve(start, slack):
    slack.add_user("UCLAIM", "Claimant", email=SSO)
    slack.add_user("USSO", "Single", email=SSO, email_confirmed=False, team_id="TSISTER")
    slack.channels[CHANNEL].members = ["UASK", "UCLAIM"]
    bot = await start(by=[SSO], environment={"SLACK_ADDRESSES": f"{SSO}=USSO"})
    talk = await Conversation.start(slack, "a $20 coupon")
    await slack.click("UCLAIM", await talk.card(), "Approve")
    await told(slack, "UCLAIM", "It is up to")
    await bot.settle()
    await slack.click("USSO", slack.messages(slack.dm("USSO"))[0], "Approve")
    await talk.shows("gave 20")


@pytest.mark.parametrize(
    ("user", "setting", "status", "words"),
    [
        ({"email_confirmed": False}, "", "failed", f"add {SSO}=USSO to SLACK_ADDRESSES"),
        ({"email_confirmed": False}, f"{SSO}=USSO", "ok", f"{SSO} is Single."),
        ({"email_confirmed": False}, f"{SSO}=UNOBODY", "failed", f"correct {SSO} in SLACK_ADDRESSES"),
        ({}, f"{SSO}=ULEAD", "failed", "ULEAD approves in Slack as lead@example.com"),
        ({"team_id": "TSISTER"}, "", "failed", "add TSISTER to SLACK_MEMBER_TEAMS"),
    ],
)
async def test_doctor_says_why_an_address_cannot_approve(slack, tmp_path, user, setting, status, words):
    slack.add_user("USSO", "Single", email=SSO, **user)
    app = Path(tmp_path, "plain.toml")
    app.write_text('[agents.plain]\nprompt = "Help."\n')
    environment = {"SLACK_BOT_TOKEN": slack.bot_token, "SLACK_API_URL": slack.api_url}
    settings = Settings.read(environment | {"SAYSO_APPROVERS": SSO, "SLACK_ADDRESSES": setting})
    (finding,) = (await examine(str(app), settings, checks=[approvers]))["approvers"]
    assert (finding.status, words in finding.text) == (status, True), finding
