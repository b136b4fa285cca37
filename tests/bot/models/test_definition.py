"""`Model` refuses a mistake where it is written, and shows no secret."""

import pytest

from sayso import Agent, Model
from sayso.testing import Harness


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"options": {"messages": []}}, "cannot have `messages`"),
        ({"options": {"stream": False}}, "cannot have `stream`"),
        ({"options": {"extra_body": {}}}, "straight into `options`"),
        ({"options": {"api_key": "hunter2"}}, "beside `options`"),
        ({"options": {"tool_choice": {"type": "any"}}}, "tool_choice"),
        ({"options": {"temperature": float("nan")}}, "plain JSON"),
        ({"options": {"stop": {"a"}}}, "plain JSON"),
        ({"api": "anthropic"}, '"messages"'),
        ({"base_url": "me:hunter2@localhost:8080"}, "not a web address"),
        ({"base_url": ""}, "not a web address"),
        ({"api_key": "hunter2\u200b"}, "api_key must be"),
        ({"headers": {"X-Key": "hunter2\r\nHost: x"}}, "X-Key must be"),
        ({"headers": {"X-Key: hunter2": ""}}, "header's name"),
        ({"headers": ["X-Key: hunter2"]}, "go by name"),
        ({"price": {"input": 1}}, "million tokens"),
        ({"price": (1, -1)}, "million tokens"),
        ({"price": 3}, "million tokens"),
    ],
)
def test_a_mistake(given, said):
    with pytest.raises((TypeError, ValueError), match=said) as caught:
        Model("m", **given)
    assert "hunter2" not in str(caught.value)


def test_no_secret_is_in_a_repr():
    model = Model("m", base_url="https://me:hunter2@example.com", api_key="hunter2", headers={"K": "hunter2"})
    assert "hunter2" not in repr(Agent("a", model=model))


def test_the_scripted_model_stands_in_for_it():
    agent = Agent("a", model=Model("m", api="messages", base_url="https://model.invalid"))
    with Harness(agent, script=["Scripted."]) as bot:
        bot.say("Hi")
        assert bot.reply == "Scripted."
