from contextlib import ExitStack

import pytest

from sayso import A2A, Agent
from sayso.models.scripted.transcript import NOW
from sayso.testing import Call, Harness
from tests.support.a2a_server import HEADERS, Remote


@pytest.fixture
def remote():
    with Remote() as running:
        yield running


def relay(messages):
    """Delegate what follows "do", withdraw on "never mind", and otherwise repeat the last message."""
    said = next((m.text for m in messages[-2:][::-1] if "never mind" in m.text), messages[-1].text)
    if messages[-1].role == "user" and "never mind" in said and "[Result" not in said:
        return Call("withdraw_request")
    if messages[-1].role == "user" and "do: " in said:
        return Call("research", task=said.partition("do: ")[2].strip())
    return f"Heard {NOW.sub('', messages[-1].text)}"


@pytest.fixture
def start(remote):
    """Give a harness whose agent has sent a task."""
    with ExitStack() as stack:

        def start(task="Find it", *, tools=(), script=relay, **options):
            research = A2A(
                "research", **{"url": remote.url, "headers": HEADERS, "approval": False, **options}
            )
            agent = Agent("desk", tools=[research, *tools])
            h = stack.enter_context(Harness(agent, script=script, approvers=["ULEAD"]))
            if task:
                h.say(f"do: {task}")
            return h

        yield start
