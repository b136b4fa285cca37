import pytest

from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.access.rights import review
from sayso.adapters.cli.doctor.access import approvers
from sayso.adapters.cli.doctor.checks import examine
from sayso.adapters.cli.doctor.sms import sms
from sayso.adapters.sandbox.twilio import TwilioStandIn
from sayso.errors import SetupError

POLICY = '[policies.deploy]\nby = "+1 555 123 0000"\nsms = true\n'


@pytest.fixture
async def twilio():
    twilio = TwilioStandIn()
    twilio.webhook_url = "https://bot.example.com/sms/inbound#rc=3"
    async with twilio.listening():
        yield twilio


@pytest.fixture
def doctor(twilio, tmp_path):
    async def doctor(app=POLICY, **changes):
        (file := tmp_path / "sayso.toml").write_text(app)
        settings = Settings.read(twilio.settings | {"SAYSO_PUBLIC_URL": "https://bot.example.com"} | changes)
        report = await examine(str(file), settings, checks=[sms, approvers])
        return [f"{f.status}: {f.text}" for findings in report.values() for f in findings if f.status != "ok"]

    return doctor


async def test_a_sound_setup_passes_and_sends_nothing(doctor, twilio, tmp_path):
    assert await doctor() == []
    assert twilio.messages == []
    rights, _ = await review(str(tmp_path / "sayso.toml"), Settings.read(twilio.settings))
    by_name = {right.name: right for right in rights}
    assert (by_name["sms"].others, by_name["deploy"].people) == ("anyone", ["+15551230000"])
    assert "A phone number may vote, with the request's code." in by_name["deploy"].notes


@pytest.mark.parametrize(
    ("changes", "finding"),
    [
        ({"TWILIO_AUTH_TOKEN": "wrong"}, "failed: Twilio refused the login"),
        ({"TWILIO_AUTH_TOKEN": ""}, "failed: TWILIO_AUTH_TOKEN is not set"),
        ({"SMS_NUMBER": "+15550109999"}, "failed: The Twilio account has no number"),
        ({"SMS_NUMBER": "", "SMS_ALLOW": ""}, "failed: +15551230000 needs SMS"),
        ({"SAYSO_PUBLIC_URL": ""}, "warning: Twilio cannot call the bot"),
        ({"SAYSO_PUBLIC_URL": "https://new.example.com"}, "POST https://new.example.com/sms/inbound"),
        ({"app": POLICY.replace("true", "false")}, "sms = true"),
        ({"app": '[policies.a]\nby = "U1"\nby_when = [{when.n = 1, by = "+15551230000"}]'}, "sms = true"),
        ({"app": "[policies.a]\nquorum = 1", "SAYSO_APPROVERS": "+15551230000"}, "cannot decide a: give its"),
        ({"app": POLICY + 'then = [{by = "+15551230001", sms = true}]'}, "more than one stage"),
        ({"app": POLICY + "allow_requester = false"}, "approve by phone"),
        (
            {"app": "[policies.a]\nquorum = 2\nsms = true", "SAYSO_APPROVERS": "+15551230000,U1"},
            "failed: +15551230000 cannot vote on a",
        ),
    ],
)
async def test_each_mistake_is_named(doctor, changes, finding):
    assert finding in (await doctor(**changes))[0]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SMS_NUMBER", "555 010 0000"),
        ("SMS_ALLOW", "+15551230000 +15551230001"),
        ("TWILIO_ACCOUNT_SID", "SK" + "0" * 32),
        ("TWILIO_API_URL", "http://api.example.com"),
    ],
)
def test_a_wrong_setting_is_refused(name, value):
    with pytest.raises(SetupError, match=f"{name} is wrong"):
        Settings.read({name: value})
