import json
import re

import pytest
from pydantic import BaseModel, SecretStr

from sayso import Agent, Approval, tool
from sayso.testing import Call, Harness, crash_drill
from tests.support.shop import LEAD, cards, told

PASSWORD = "correct-horse-9"


class Login(BaseModel):
    user: str
    password: SecretStr


@tool(approval=False)
def create_login() -> list[Login]:
    return [Login(user="app", password=PASSWORD)]


@tool(approval=Approval(by=[LEAD]))
def configure(password: SecretStr, fail: bool = False) -> str:
    if fail:
        raise RuntimeError(f"{password.get_secret_value()} was refused")
    return f"set {password.get_secret_value()}"


AGENT = Agent("a", tools=[create_login, configure])


def pass_it_on(messages):
    found = re.search(r"secret:\w+", messages[-1].text)
    return (
        Call("create_login")
        if len(messages) == 1
        else Call("configure", password=found[0])
        if found
        else "Set."
    )


def everything_shown(h):
    return json.dumps(h.events) + repr(cards(h)) + " ".join(message.text for message in h.seen)


def test_a_secret_passes_from_tool_to_tool_as_a_reference():
    with Harness(AGENT, script=pass_it_on) as h:
        h.say("Go")
        assert h.request.arguments["password"].startswith("secret:")
        h.restart()
        h.approve(by=LEAD)
        assert (h.ran[-1].arguments["password"], h.seen[-1].text) == (SecretStr(PASSWORD), "set [secret]")
        assert PASSWORD not in everything_shown(h)


def test_a_secret_that_the_model_writes_out_is_not_logged_even_in_a_traceback(caplog):
    with Harness(AGENT, script=[Call("configure", password=PASSWORD, fail=True)]) as h:
        h.say("Go")
        h.approve(by=LEAD)
        assert "[secret] was refused" in caplog.text
        assert PASSWORD not in everything_shown(h) + caplog.text


def test_a_reference_means_nothing_in_another_thread():
    with Harness(AGENT, script=pass_it_on) as h:
        h.say("Go")
        stolen = Call("configure", **h.request.arguments)
        h._deployment.model._script = lambda messages: stolen if len(messages) == 1 else "No."
        h.new_thread()
        h.say("Go")
        assert "stands for no secret" in told(h)["message"]


def test_a_secret_that_could_not_be_kept_out_of_the_log_is_refused():
    def nested(login: Login): ...

    with pytest.raises(TypeError, match="secret inside another type"):
        tool(nested)
    with pytest.raises(ValueError, match="cannot have a secret among its `editable`"):
        tool(approval=Approval(editable=["password"]))(configure.function)


@pytest.mark.long
def test_a_secret_survives_a_crash_at_every_boundary():
    def scenario(h):
        h.say("Go")
        h.approve(by=LEAD)
        return [call.arguments["password"].get_secret_value() for call in h.ran]

    assert crash_drill(AGENT, scenario, script=[Call("configure", password=PASSWORD), "Set."])
