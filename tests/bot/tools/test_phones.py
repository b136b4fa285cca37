import pytest

from sayso import Agent, Approval, tool
from sayso.core.addresses import Email, Phone, normalised, parse
from sayso.testing import Call, Harness

ON_CALL, OTHER = "+15551230000", "+15551230001"


def harness(approval, **options):
    @tool(approval=approval)
    def restart(service: str) -> str:
        return "Restarted"

    return Harness(Agent("ops", tools=[restart]), script=[Call("restart", service="db"), "Done"], **options)


@pytest.mark.parametrize(
    ("written", "number"),
    [
        ("+1 (555) 123-0000", ON_CALL),
        ("+1.555.123.0000", ON_CALL),
        ("\u202a+1\u00a0555\u2011123\u20110000\u202c", ON_CALL),
        ("+44 (0)20 7946 0000", "+442079460000"),
    ],
)
def test_a_number_is_read_as_people_write_it(written, number):
    assert Approval(by=written, sms=True).named == (number,)


@pytest.mark.parametrize(
    "written", ["555-123-0000", "+1 123 0000", "+1555123000099", "+15551230000 x2", "+999"]
)
def test_a_partial_number_is_refused(written):
    with pytest.raises(ValueError, match="with its country's code"):
        Approval(by=written, sms=True)


def test_a_number_is_an_address_of_its_own_kind():
    assert parse(ON_CALL) == Phone(ON_CALL)
    assert parse("+1@example.com") == Email("+1@example.com")
    assert normalised("+1 (555) 123-0000") == ON_CALL


@pytest.mark.parametrize("options", [{"by": ON_CALL}, {"by": "ULEAD", "escalate": ("1h", [ON_CALL])}])
def test_naming_a_number_without_sms_is_an_error(options):
    with pytest.raises(ValueError, match=r"\+15551230000 is a phone number.*add sms=True"):
        Approval(**options)


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"by": ON_CALL, "sms": True, "allow_requester": False}, "approve by phone"),
        ({"allow_requester": False, "then": [Approval(by=ON_CALL, sms=True)]}, "approve by phone"),
        ({"by": [ON_CALL, "@leads"], "sms": True, "quorum": 2}, "one person twice"),
        ({"by": "@leads", "escalate": ("1h", ON_CALL), "sms": True, "quorum": 2}, "one person twice"),
    ],
)
def test_a_rule_that_must_know_whose_a_number_is_is_an_error(options, why):
    with pytest.raises(ValueError, match=why):
        Approval(**options)


def test_a_number_votes_under_sms():
    with harness(Approval(by=ON_CALL, sms=True)) as bot:
        bot.say("Restart it")
        bot.approve(by=OTHER)
        assert not bot.ran
        bot.approve(by=ON_CALL)
        assert bot.ran


@pytest.mark.parametrize(
    ("approval", "why"),
    [
        (Approval(by=lambda: ["ULEAD", ON_CALL]), "only under Approval(sms=True)"),
        (Approval(), "only under Approval(sms=True)"),
        (Approval(by=["ULEAD", ON_CALL], sms=True, then=[Approval(by="UBOSS")]), "has stages"),
        (Approval(by=lambda: ["ULEAD", "UBOSS", ON_CALL], sms=True, quorum=2), "cannot vote in a quorum"),
    ],
)
def test_otherwise_it_is_neither_asked_nor_counted(approval, why, caplog):
    with harness(approval, approvers=["ULEAD", ON_CALL]) as bot:
        bot.say("Restart it")
        assert f"{ON_CALL} is not asked" in caplog.text
        bot.approve(by=ON_CALL)
        assert why in bot.reply
        assert (bot.request.stage, bot.request.approved_by) == (1, ())


def test_a_number_never_decides_what_it_asked_for():
    with harness(Approval(by=[ON_CALL, OTHER], sms=True)) as bot:
        bot.say("Restart it", by=ON_CALL)
        bot.approve(by=ON_CALL)
        assert "You asked for this" in bot.reply
        assert not bot.ran
        bot.approve(by=OTHER)
        assert bot.ran


@pytest.mark.parametrize("staff", [["@support", "+1 555 123 0000"], Approval(by=ON_CALL, sms=True)])
def test_a_number_cannot_take_a_conversation_over(staff):
    with pytest.raises(ValueError, match="over by text: name a Slack user"):
        Agent("desk", hand_to=staff)
