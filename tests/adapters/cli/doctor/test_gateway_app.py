"""What the doctor and `sayso access` say of a gateway with no agent."""

import json
from pathlib import Path

from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor.checks import examine

TOKEN = "a-token-that-is-long-enough-to-pass"
APP = f"""
from sayso import Approval, Bot, Caller

bot = Bot(
    policies={{
        "db": Approval(by="ULEAD", when=lambda rows: rows > 100, editable=["rows"], allow_for="1h"),
        "deploy": Approval(),
    }},
    callers=[Caller("ci", token="{TOKEN}", policies=["db"]), Caller("idle", token="short")],
)
"""


async def test_the_doctor_needs_no_model_and_names_what_cannot_work(own_folder, slack, environment):
    slack.add_user("ULEAD", "Lead")
    Path("gate.py").write_text(APP)
    report = await examine(
        "gate.py", Settings.read(environment | {"OPENAI_API_KEY": "", "OPENAI_BASE_URL": ""})
    )
    found = [(each.status, each.text) for findings in report.values() for each in findings]
    assert [text.partition(":")[0] for status, text in found if status != "ok"] == [
        "idle may do nothing",
        "The token of idle is short",
        "A program cannot approve its own call",
    ]
    assert ("ok", "ci may ask under db.") in found
    assert [word for word in (TOKEN, "1 hour") if word in str(found)] == []


async def test_an_access_review_lists_callers_and_policies(sayso, slack, environment):
    slack.add_user("ULEAD", "Lead")
    Path("gate.py").write_text(APP)
    ran = await sayso("access", "gate.py", "--json", **environment)
    rights = [each for each in json.loads(ran.stdout) if each["kind"] in ("caller", "policy", "agent")]
    assert [(each["name"], each["may"], each["who"], each["others"]) for each in rights] == [
        ("ci", "ask under db", [], "whoever has its token"),
        ("db", "approve", ["ULEAD"], ""),
        ("deploy", "approve", [], ""),
    ]
