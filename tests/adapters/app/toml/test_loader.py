"""What a TOML file can say, and what it is told when it is wrong."""

import json
import re
from datetime import timedelta
from pathlib import Path

import pytest

from sayso import Budget, Pipeline
from sayso.adapters.app.loading import load_app
from sayso.adapters.sandbox.file_watcher import folder_of
from sayso.errors import SetupError
from sayso.testing import Call, Harness
from tests.support.mcp_server import Folder, entry
from tests.support.paths import ROOT

SERVER = '[agent]\n[mcp.shop]\ncommand = "shop"\n'
TEAM = """
    [agent]
    name = "desk"
    prompt_file = "desk.md"
    handoffs = ["billing"]
    memory = true
    budget = { steps = 5, usd = "${LIMIT:-0.5}" }

    [agents.billing]
    prompt = "Prices are in $${CURRENCY}, like $5."
    tools = ["stripe", "review"]
    handoffs = "desk"
    allow = ["@finance", "#billing"]

    [agents.reader]
    [agents.critic]

    [pipelines.review]
    stages = ["reader", "critic"]

    [routes]
    "#billing" = "billing"

    [mcp.wiki]
    command = "wiki --root 'my pages'"

    [mcp.stripe]
    url = "https://example.com/mcp"
    headers.Authorization = "Bearer ${STRIPE}"

    [schedules.monday]
    cron = "0 9 * * MON"
    prompt_file = "desk.md"

    [webhooks.alerts]
    secret = "${STRIPE}"
    prompt = "Look into it."
    trusted = true
"""


def test_a_file_makes_what_python_would(load, monkeypatch):
    monkeypatch.setenv("STRIPE", 'a "quoted" ${KEY} of some length')
    Path("desk.md").write_bytes("Help\r\nthe café.".encode("utf-16"))
    bot = load(TEAM)
    desk, billing = bot.agent, bot.agent_for(["#billing"])
    assert (desk.prompt, desk.memory, desk.budget) == ("Help\nthe café.", True, Budget(steps=5, usd=0.5))
    assert [server.argv for server in desk.tools] == [["wiki", "--root", "my pages"]]
    assert (desk.handoff_names, billing.handoff_names) == (["billing"], ["desk"])
    assert (billing.prompt, billing.allowed_channels) == (
        "Prices are in ${CURRENCY}, like $5.",
        ("#billing",),
    )
    stripe, review = billing.tools
    assert stripe.headers == {"Authorization": 'Bearer a "quoted" ${KEY} of some length'}
    assert (type(review), review.tool_names) == (Pipeline, ["reader", "critic"])
    assert (bot.schedules[0].prompt, bot.webhooks[0].trusted) == (desk.prompt, True)


def test_its_paths_are_its_own_folders_which_the_sandbox_watches(tmp_path):
    (tmp_path / "words").mkdir()
    (tmp_path / "words/system.jinja").write_text("Be brief.")
    (tmp_path / "bot.TOML").write_text('[agent]\nprompts = "words"')
    assert load_app(str(tmp_path / "bot.TOML")).agent.templates["system"] == "Be brief."
    assert folder_of(str(tmp_path / "bot.TOML")) == tmp_path


def test_each_call_meets_the_rule_for_its_tool_and_its_arguments(load, tmp_path):
    folder = Folder(tmp_path)
    folder.offer("get_order", "note", "close", entry("refund", {"amount": {}}))
    bot = load(f"""
        [agent]
        [mcp.shop]
        command = {json.dumps(list(map(str, folder.command)))}
        read_only = "get_*"
        approval = {{ by = "ULEAD", escalate = {{ after = "4h", to = "@heads" }} }}
        approval_for.note = false

        [mcp.shop.approval_for.refund]
        when.amount.above = 50
        by_when = [{{ when.amount.at_least = 500, by = ["@finance"] }}]
    """)
    asked = [
        (Call("shop__get_order"), None),
        (Call("shop__note"), None),
        (Call("shop__close"), ("ULEAD",)),
        (Call("shop__refund", amount=50), None),
        (Call("shop__refund", amount=50.01), ("ULEAD",)),
        (Call("shop__refund", amount=500), ("@finance",)),
        (Call("shop__refund", amount="5"), ("@finance",)),
        (Call("shop__refund"), ("@finance",)),
    ]
    calls = (call for call, _ in asked)
    with Harness(bot, script=lambda messages: next(calls) if len(messages) == 1 else "Done.") as h:
        for _, by in asked:
            h.new_thread()
            h.say("Go")
            assert (h.request and h.request.by) == by
        h.advance("5h")
        assert h.request.by == ("@finance", "@heads")
    assert [name for name, _ in folder.noted("calls")] == ["get_order", "note", "refund"]


def test_a_file_sets_limits_stages_batches_titles_and_undos(load, tmp_path):
    folder = Folder(tmp_path)
    folder.offer(entry("pay", {"to": {}, "amount": {}}), entry("recall", {"to": {}}))
    bot = load(f"""
        [agent]
        stop_on_failure = true
        [mcp.shop]
        command = {json.dumps(list(map(str, folder.command)))}
        title.pay = "Pay ${{amount:.2f}} to {{to}}"
        undo.pay = "recall"
        undo_after.pay = "2h"

        [mcp.shop.approval]
        by = "ULEAD"
        batch = true
        limits = {{ most = 3, per = "1d", hard = true }}
        then = {{ when.amount.above = 500, by = "UFINANCE" }}

        [mcp.shop.approval_for.pay]
        when = false
        limits = [{{ most = "${{MOST:-100}}", of = "amount", per = "1d", key = "to" }}]
    """)
    assert (bot.agent.stop_on_failure, bot.agent.tools[0].approval_for("pay").batch) == (True, True)
    script = [Call("shop__pay", to="a", amount=amount) for amount in (60, 70, 600, 1)]
    with Harness(bot, script=[*script, "Done."]) as h:
        h.say("Go")
        assert (h.request.title, "60 used" in h.request.reason) == ("Pay $70.00 to a", True)
        for voter in ("ULEAD", "ULEAD", "UFINANCE"):
            h.approve(by=voter)
        assert "hard limit of 3 calls per day" in h.seen[-1].text
        h.advance("2h")
    assert [name for name, _ in folder.noted("calls")] == ["pay"] * 3 + ["recall"] * 3


def test_a_tools_rule_takes_no_condition_from_its_servers(load):
    (shop,) = load(f"""{SERVER}
        approval = {{ by = "@a", expires = "1d", when.n = 1, by_when = [{{ when.n = 2, by = "@b" }}] }}
        approval_for.close.by = "@c"
    """).agent.tools
    rule = shop.approval_for("close")
    assert (rule.when, rule.by, rule.expires) == (None, ["@c"], timedelta(days=1))


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("[agnet]", "agnet: there is no such key. Did you mean agent?"),
        ("", "agent: it is missing"),
        ("```toml\n[agent]\n```", "Delete the ``` lines"),
        ("[agent]\nmemory =\u00a0true", "has a non-breaking or invisible space"),
        ('[agent]\nprompt = """Hi\u201d\u201d\u201d\n', "Check for curly quotes"),
        ('[agent]\nprompt = """Hi\n', "Close each quote"),
        ('[agent]\nprompt_file = "C:\\Users\\a.md"', "in 'single quotes'"),
        ('[agent]\nprompt_file = "prompts\\new.md"', "write its path with / between folders"),
        ("[agent]\nmemory = True", "in lower case"),
        ("[agent]\nname = ops", "Put text in quotes"),
        ('[agent]\nname: "ops"', "with no colon"),
        ("[agent]\nbudget.usd = 0,5", "with no comma"),
        ("[agent]\nbudget = {\nusd = 1 }", "on one line"),
        ("[agent]\n[agent]", "keep one"),
        ('{"mcpServers": {}}', "looks like JSON"),
        ("[agent]\n[mcp.shop]\ncommand = 'py C:\\shop.py'", "command: its backslashes would be lost"),
        ("[agent]\n[mcp.shop]\ncommand = 'shop \u201cMy Files\u201d'", "command: curly quotes"),
        ("[agent]\n[mcp.shop]\ncommand = 'shop \u201eMein Laden\u201c'", "command: curly quotes"),
        (SERVER + 'approval_for."\u200brefund" = true', "it has a non-breaking or invisible"),
        ("[[agent]]", "agent: it should be a table"),
        ("[agent]\nbudget.USD = 1", "agent.budget.USD: there is no such key. Did you mean usd?"),
        ("[agent]\nbudget.steps = 0", "agent.budget: Budget(steps=0) must be a number above zero"),
        ('[agent]\nprompt = "prompt.md"', "agent.prompt: it looks like a file's name"),
        ('[agent]\nprompt_file = "gone.md"', "agent.prompt_file: There is no file gone.md"),
        ("[agent]\nprompt = \u201cHi\u201d", "(at line 2, column 10). Check for curly quotes"),
        ('[agent]\nprompt = "${NOT_SET}"', "agent.prompt: the variable NOT_SET is not set"),
        ('[agent]\nprompt = "${OPEN"', "agent.prompt: write a variable as ${NAME}"),
        ('[agent]\nhandoffs = ["biling"]\n[agents.billing]', "called 'biling'. Did you mean billing?"),
        ('[agent]\n[routes]\n"#a" = "b"', "routes.\"#a\": no agent is called 'b'"),
        ("[agent]\n[agents.idle]", "agents.idle: nothing uses it"),
        ('[agent]\ntools = "a"\n[agents.a]\ntools = "assistant"', "agents.a.tools: assistant leads back"),
        (SERVER + "[agents.shop]", "mcp.shop: an agent or a pipeline already has that name"),
        (SERVER + "readonly = []", "mcp.shop.readonly: there is no such key. Did you mean read_only?"),
        (SERVER + "env.PORT = 1", "mcp.shop.env.PORT: it should be text, in quotes"),
        (SERVER + 'approval = "false"', "mcp.shop.approval: it should be true, false, or a table"),
        (SERVER + "approval.allow_requestor = false", "Did you mean allow_requester?"),
        (SERVER + "approval.by = []", "mcp.shop.approval.by: it is empty"),
        (SERVER + "approval.expires = 7", "mcp.shop.approval.expires: 7 is not a duration"),
        (SERVER + 'approval.when = "amount > 10"', "mcp.shop.approval.when: write it as a table"),
        (SERVER + "approval.when = {}", "mcp.shop.approval.when: it is empty"),
        (
            SERVER + "approval.when.n.abve = 1",
            "approval.when.n.abve: there is no such key. Did you mean above?",
        ),
        (SERVER + 'approval.when = [{n = 1}, {n.above = "$5"}]', "when[2].n.above: it should be a number"),
        (SERVER + "approval.when.n.above = nan", "approval.when.n.above: it should be a number"),
        (SERVER + "approval.when.n = {above = 9, below = 0}", "when.n: no number is within these limits"),
        (SERVER + 'approval.by_when = [{when.n = 1, by = "@a"}]', "`by_when` needs a `by`"),
        (SERVER + "approval.when = true", "approval.when: to ask about every call, leave `when` out"),
        (SERVER + "approval.limits = 5", "approval.limits: write it as a table, such as { most = 5"),
        (SERVER + "approval.limits = [{most = 5}]", "approval.limits[1].per: it is missing"),
        (SERVER + 'approval.limits = {most = -5, per = "1d"}', "limits.most: it should be a number from 0"),
        (SERVER + 'approval.limits = {most = "1,000", per = "1d"}', "limits.most: it should be a number"),
        (SERVER + 'approval.limits = {most = 5, per = "day"}', "limits.per: 'day' is not a duration"),
        (SERVER + "approval_for.pay.limits = []", "approval_for.pay.limits: it is empty"),
        (SERVER + "approval.hard = true", "mcp.shop.approval.hard: it goes in a limit"),
        (SERVER + 'approval.then = "@finance"', "approval.then: write it as a table, such as { by ="),
        (SERVER + "approval.then = [{}, {quorum = 0}]", "approval.then[2]: Approval(quorum=0) must be"),
        (SERVER + "approval.then = [{when = false}]", "approval: A later stage cannot have"),
        (SERVER + 'approval_for.pay.undo = "refund"', "approval_for.pay.undo: it goes beside `approval`"),
        (SERVER + 'title.pay = "Pay {amount"', "mcp.shop.title.pay: The title 'Pay {amount' is malformed"),
        (SERVER + 'undo = "refund"', "mcp.shop.undo: it should be a table"),
        (SERVER + 'undo_after.pay = "2h"', "pay has an `undo_after`, so give it an `undo` too"),
        (SERVER + "undo_after.pay = 2", "mcp.shop.undo_after.pay: 2 is not a duration"),
        (SERVER + "untrusted = true", 'mcp.shop.untrusted: it lists tools by name or pattern: write ["*"]'),
        (SERVER + 'trusted = ["get_*"]', "mcp.shop: MCP shop: `trusted` makes exceptions to `untrusted`"),
        (SERVER + 'targets = ["to"]', "mcp.shop.targets: it goes by tool, as in targets.send_mail"),
        (SERVER + "targets.send = [1]", "mcp.shop.targets.send[1]: it should be text"),
        (SERVER + 'approval_for.send.targets = "to"', "approval_for.send.targets: it goes beside `approval`"),
        (SERVER + 'approval.untrusted = ["*"]', "approval.untrusted: it goes beside `approval`, as a list"),
        ('[agent]\n[schedules.a]\ncron = "0 9 * * *"', "schedules.a.prompt: it is missing"),
    ],
)
def test_a_mistake_names_its_key(load, text, told):
    with pytest.raises(SetupError, match=f"^sayso.toml.*{re.escape(told)}"):
        load(text)


def test_a_file_declares_untrusted_text_with_or_without_brackets(load):
    keys = 'untrusted = "*"\ntrusted = ["get_*"]\npublic = "faq"\ntargets = {"send_*" = "to", pay = ["iban"]}'
    keys += '\natomic = "close_*"'
    [shop] = load(SERVER + keys).agent.tools
    assert (shop.untrusted, shop.trusted, shop.public) == (["*"], ["get_*"], ["faq"])
    assert shop.atomic == ["close_*"]
    assert shop.targets == {"send_*": ["to"], "pay": ["iban"]}


def test_a_pipeline_can_undo(load):
    bot = load('[agent]\ntools = ["p"]\n[agents.a]\n[pipelines.p]\nstages = ["a"]\nundo = true')
    assert bot.agents["p"].undo


@pytest.mark.parametrize("value", ["hunter2", "@ok, Hunter2\\x", "./hunter2//", "http://[hunter2]"])
@pytest.mark.parametrize(
    "text",
    [
        '[agent]\nprompt_file = "${VALUE}"',
        '[agent]\nprompts = "${VALUE}"',
        '[agent]\ntools = "${VALUE}"',
        '[agent]\nallow = "${VALUE}"',
        '[agent]\n[mcp.a]\nurl = "${VALUE}"',
        '[agent]\n[schedules.a]\nprompt = "Go"\ncron = "* * * * *"\ntimezone = "${VALUE}"\n[agents.idle]',
        SERVER + 'approval.by = ["@a", "${VALUE}"]',
        SERVER + 'approval.expires = "${VALUE}"',
        SERVER + 'approval.then.expires = "${VALUE}"',
        SERVER + 'approval.when.n.above = "${VALUE}"',
    ],
)
def test_no_mistake_shows_a_variables_value(load, monkeypatch, text, value):
    monkeypatch.setenv("VALUE", value)
    with pytest.raises(SetupError) as caught:
        load(text)
    assert "hunter2" not in str(caught.value).lower()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    (tmp_path / "a.toml").write_text('[agent]\nprompt = """\nCafé\nhelp"""', encoding, newline=newline)
    assert load_app(str(tmp_path / "a.toml")).agent.prompt == "Café\nhelp"


def test_the_manuals_examples_load(load, monkeypatch):
    blocks = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/reference/toml.md").read_text(), re.DOTALL)
    for name in re.findall(r"\$\{(\w+)", "".join(blocks)):
        monkeypatch.setenv(name, "a-value-that-is-long-enough-for-a-secret")
    assert list(load("\n".join(blocks)).agents) == ["ops", "billing"]


@pytest.mark.parametrize(
    "command", [r"""'py "C:\my shop.py"'""", r"['py', 'C:\my shop.py']", r"'py C:\\my\ shop.py'"]
)
def test_a_command_keeps_a_quoted_windows_path(load, command):
    (shop,) = load(f"[agent]\n[mcp.shop]\ncommand = {command}").agent.tools
    assert list(shop.command) == ["py", r"C:\my shop.py"]


def test_a_space_pasted_with_a_url_is_dropped(load):
    (shop,) = load('[agent]\n[mcp.shop]\nurl = "https://shop.example.com/mcp "').agent.tools
    assert shop.url == "https://shop.example.com/mcp"


def test_an_invisible_space_pasted_with_a_name_is_dropped(load):
    bot = load(SERVER + 'approval = { by = "@leads\u00a0", when.env = ["\u200bprod\u00a0"] }')
    rule = bot.agent.tools[0].approval_for("deploy")
    assert (rule.by, rule.when(env="prod"), rule.when(env="test")) == (["@leads"], True, False)


def test_a_command_keeps_curly_quotes_inside_straight_ones(load):
    (shop,) = load("""[agent]\n[mcp.shop]\ncommand = 'shop "\u201eMein Laden\u201c"'""").agent.tools
    assert list(shop.command) == ["shop", "\u201eMein Laden\u201c"]
