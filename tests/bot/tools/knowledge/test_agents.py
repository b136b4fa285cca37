"""Knowledge in a whole app: who may search it, TOML and doctor."""

import json
from dataclasses import replace

import pytest

from sayso import Agent, Approval, Bot, Knowledge, tool
from sayso.adapters.app.settings import Settings
from sayso.adapters.app.toml.loader import load_toml
from sayso.adapters.cli.access.rights import tools as rights
from sayso.adapters.cli.doctor.app import knowledge, load
from sayso.adapters.cli.doctor.checks import examine
from sayso.adapters.sandbox import SlackStandIn
from sayso.errors import SetupError
from sayso.records.history import Period
from sayso.records.reports.backtest import backtest
from sayso.runtime.resolved_agent import open_resources
from sayso.testing import Call, Harness
from tests.support import model_server
from tests.support.live import live
from tests.support.pdfs import pdf
from tests.support.workspace import Conversation, furnish

HELP, STAFF = Call("search_help", query="refunds"), Call("search_staff", query="refunds")
CUSTOMER = {"by": "eve@example.org", "member": False}
APP = """
[agent]
[knowledge.help]
folder = "help"
public = true
description = "What customers may know."
[knowledge.staff]
folder = "staff"
"""


@pytest.fixture
def folders(write):
    return [
        Knowledge(write({"returns.md": "# Returns\nA refund takes a week."}, "help"), public=True),
        Knowledge(write({"limits.md": "# Limits\nRefund up to 777 unasked.", "old.doc": ""}, "staff")),
    ]


def test_a_member_searches_both_folders_and_the_model_is_told_to_cite(folders):
    with Harness(Agent("desk", tools=folders), script=[[HELP, STAFF], "Done."]) as h:
        h.say("What about refunds?")
        public, private = (json.loads(each.text) for each in h.seen[-2:])
    assert public["passages"] == [{"source": "returns.md > Returns", "text": "A refund takes a week."}]
    assert private["passages"][0]["source"] == "limits.md > Limits"
    assert public["note"].startswith("Cite the source")


@pytest.mark.parametrize("in_child", [False, True])
@pytest.mark.parametrize("writers", [[CUSTOMER], [CUSTOMER, {}], [{}, CUSTOMER]])
def test_with_an_outsider_only_the_public_folder_is_searched(folders, writers, in_child):
    agent, script = Agent("finder", tools=folders), [[HELP, STAFF], "Done."]
    if in_child:
        agent, script = Agent("desk", tools=[agent]), [Call("finder", task="Look."), *script, "Done."]
    with Harness(agent, script=["Hello."] * (len(writers) - 1) + script, approvers=["@leads"]) as h:
        for writer in writers:
            h.say("What about refunds?", **writer)
        assert (h.ran, h.requests, h.reply) == ([HELP], [], "Done.")
        if not in_child:
            assert "only for the team" in h.seen[-1].text


def test_a_child_stops_searching_once_an_outsider_joins_its_parent(folders):
    @tool(approval=Approval(by="@leads"), public=True)
    def wait() -> None: ...

    desk = Agent("desk", tools=[Agent("finder", tools=[*folders, wait])])
    script = [Call("finder", task="Look."), STAFF, Call("wait"), "Soon.", STAFF, "No.", "Done."]
    with Harness(desk, script=script) as h:
        h.say("What about refunds?")
        h.say("Hello", **CUSTOMER)
        h.approve(by="@leads")
        assert (h.ran, h.reply) == ([STAFF, Call("wait")], "Done.")


async def test_a_member_cannot_search_a_private_folder_in_a_shared_channel(folders, write, tmp_path, caplog):
    def brain(messages):
        last = messages[-1]
        return (
            f"Found {last.text}" if last.role == "tool" else model_server.Call("search_staff", query="refund")
        )

    write({"long.pdf": pdf("One", "Two")}, "staff")
    async with SlackStandIn() as slack, model_server.ModelServer(brain) as model:
        furnish(slack)
        slack.add_channel("CSHARED", "partners", shared=True)
        async with live(Agent("desk", tools=folders), slack, model, tmp_path, SAYSO_DOCUMENT_PAGES="1"):
            await (await Conversation.start(slack, "Refunds?", channel="CSHARED")).shows("only for the team")
            assert not any(b"777" in request for request in model.requests)
            await (await Conversation.start(slack, "Refunds?")).shows("up to 777")
    assert "leaves out long.pdf: it has 2 pages, over the limit of 1" in caplog.text


@pytest.mark.parametrize("in_child", [False, True])
async def test_a_draft_for_a_customer_is_written_without_the_private_folder(folders, tmp_path, in_child):
    def brain(messages):
        last = messages[-1]
        if last.role == "tool":
            return f"Found {last.text}"
        if last.text.endswith("A person!"):
            return model_server.Call("hand_over", summary="They want a refund.")
        if in_child and "Look it up" not in last.text:
            return model_server.Call("finder", task="Look it up")
        return model_server.Call("search_staff", query="refund")

    agent = Agent(
        "desk", tools=[Agent("finder", tools=folders)] if in_child else folders, hand_to=["@leads", "#leads"]
    )
    async with SlackStandIn(rate_limits=False) as slack, model_server.ModelServer(brain) as model:
        furnish(slack)
        slack.add_channel("CSHARED", "partners", shared=True)
        slack.add_channel("CLEADS", "leads", private=True)
        async with live(agent, slack, model, tmp_path) as bot:
            await Conversation.start(slack, "A person!", channel="CSHARED")
            await bot.settle()
            (card,) = slack.messages("CLEADS")
            await slack.click("ULEAD", card, "Draft a reply")
            await bot.settle()
            refusal = "Only tools that look things up" if in_child else "only for the team"
            assert refusal in slack.messages(card.channel, card.ts)[-1].shown
    assert not any(b"777" in request for request in model.requests)


def test_a_backtest_shows_what_making_a_folder_private_would_refuse(folders):
    with Harness(Agent("desk", tools=folders), script=[HELP, "Done."] * 2) as h:
        h.say("What about refunds?")
        h.advance("1m")
        h.new_thread()
        h.say("What about refunds?", **CUSTOMER)
        bot, runtime = Bot(Agent("desk", tools=[Knowledge(folders[0].folder)])), h._deployment.runtime

        async def tried():
            async with open_resources(bot, runtime.store, runtime.public_url) as resources:
                return await backtest(
                    replace(runtime, bot=bot, resources=resources), Period(), lambda *_: None
                )

        assert [trial.now.verdict for trial in h._run(tried())] == ["let_through", "refused"]


async def test_toml_paths_are_relative_to_the_file_and_doctor_reads_the_folders(folders, tmp_path):
    (app := tmp_path / "sayso.toml").write_text(APP)
    report = await examine(str(app), Settings.read({}), checks=[knowledge])
    assert [(each.status, each.text) for each in report["knowledge"]] == [
        ("ok", f"search_help searches 1 file in {tmp_path / 'help'}."),
        ("ok", f"search_staff searches 1 file in {tmp_path / 'staff'}."),
        (
            "warning",
            "search_staff leaves out old.doc: .doc files are not read, so save it as PDF, HTML or text.",
        ),
    ]
    loaded, _ = await load(str(app), seconds=30)
    assert loaded.every_tool[0].spec.description.endswith("What customers may know.")
    public, private = rights(loaded, Settings.read({}))
    assert (public.open_to_outsiders, private.open_to_outsiders) == (True, False)
    assert "It is refused where an outsider asks or can read the thread." in private.notes


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ('"staff"', '"stuff"', "knowledge.staff.folder: The knowledge folder .*stuff does not exist"),
        ("public", "publik", "Did you mean public"),
        ("[knowledge.help]", "[knowledge]", r"such as \[knowledge.policies\]"),
        ("[agent]", '[agent]\ntools = ["help"]', "knowledge.staff: nothing uses it"),
        ("[agent]", '[agent]\n[mcp.help]\nurl = "http://localhost"', "an MCP server already has that name"),
        ('"help"', '"."', "is inside the public"),
    ],
)
def test_a_mistake_in_toml_is_named(folders, tmp_path, old, new, error):
    (app := tmp_path / "sayso.toml").write_text(APP.replace(old, new))
    with pytest.raises(SetupError, match=error):
        load_toml(app)
