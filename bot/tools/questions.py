"""The built-in tool with which the model asks a person a question."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import Field

from sayso.core.approvals.requests import Policy, Question, Urgency
from sayso.tools.durations import duration
from sayso.tools.tool import Tool, tool

NAME = "ask_human"
REQUESTER = "requester"


@lru_cache
def question_tool(docstring: str, others: tuple[str, ...]) -> Tool[..., Any]:
    """Build `ask_human`. It only checks its arguments and returns the request, which the runtime makes."""

    def ask_human(
        question: Annotated[str, Field(min_length=1, max_length=2000)],
        kind: Literal["text", "yes_no", "choice"] = "text",
        choices: Annotated[
            Sequence[Annotated[str, Field(min_length=1, max_length=75)]], Field(max_length=10)
        ] = (),
        context: Annotated[str, Field(max_length=2000)] = "",
        urgency: Urgency = "normal",
        timeout: str = "1d",
        to: str = REQUESTER,
    ) -> tuple[Question, Policy]:
        options = ("Yes", "No") if kind == "yes_no" else tuple(dict.fromkeys(filter(str.strip, choices)))
        if not question.strip() or len(options) == 1 or (kind == "choice" and not options):
            raise ValueError("A question needs words, and a choice needs at least two different options.")
        asked = Question(text=question, context=context, choices=options, urgency=urgency)
        return asked, Policy(by=(to,), expires=duration(timeout))

    ask_human.__doc__ = docstring
    ask_human.__annotations__["to"] = Literal[(REQUESTER, *others)]
    return tool(ask_human)
