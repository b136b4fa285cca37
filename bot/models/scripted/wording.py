"""Everything that the scripted model says."""

from collections.abc import Sequence

from sayso.core.calls.withdraw import NAME as WITHDRAW
from sayso.core.context.messages import ToolSpec
from sayso.models.scripted.arguments import missing, parameters
from sayso.models.scripted.history import WAITING, Line, parse

DONE = "Done."
NOTHING_WAITING = "Nothing is waiting, so there is nothing to withdraw."


def introduction(tools: Sequence[ToolSpec]) -> str:
    opening = "I am a scripted model, so I follow only simple requests."
    closing = "Set `OPENAI_API_KEY` to talk to a real model."
    if not tools:
        return f"{opening} This app has no tools for me to run. {closing}"
    offers = "\n".join(map(_offer, tools))
    return f"{opening} Ask for one of these in plain words, or type it as shown:\n\n{offers}\n\n{closing}"


def question(tool: ToolSpec, needed: Sequence[str]) -> str:
    asks = []
    for name in needed:
        options = " or ".join(map(str, parameters(tool).get(name, {}).get("enum", ())))
        asks.append(f"the {_plain(name)} ({options})" if options else f"the {_plain(name)}")
    return f"To run `{tool.name}`, I need {' and '.join(asks)}."


def is_question(text: str, tool: ToolSpec) -> bool:
    return f"To run `{tool.name}`, I need " in text


def waiting(calls: Sequence[Line]) -> str:
    return "\n".join(
        f"The request to run `{call.tool}` is still waiting. I will tell you when it is settled."
        for call in calls
    )


def report(result: Line) -> str:
    """A result in words, or nothing where another sentence covers it."""
    failure = result.failure
    if failure.get("status") in (*WAITING, "withdrawn"):
        return ""
    if result.tool == WITHDRAW:
        return (
            "It is too late to withdraw that." if failure else "I withdrew the request, so it will not run."
        )
    if failure:
        return f"`{result.tool}`: {failure['message']}"
    match value := parse(result.text):
        case None:
            return DONE
        case {"status": "ok", **others} if not others:
            return DONE
        case dict() if value:
            return "\n".join(
                f"- **{_plain(key).capitalize()}:** {_inline(item)}" for key, item in value.items()
            )
        case list() if value:
            return "\n".join(f"- {_inline(item)}" for item in value)
        case dict() | list():
            return "I found nothing."
        case str():
            return value.strip() or DONE
        case _:
            return result.text


def _offer(tool: ToolSpec) -> str:
    form = " ".join([tool.name, *(f"{name}=…" for name in missing(tool, {}))])
    summary = tool.description.strip().partition("\n")[0]
    return f"- `{form}` {summary}".rstrip()


def _inline(value: object) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case dict() if value:
            return ", ".join(f"{_plain(key)}: {_inline(item)}" for key, item in value.items())
        case list() if value:
            return "; ".join(map(_inline, value))
        case None | dict() | list():
            return "none"
        case _:
            return str(value)


def _plain(name: str) -> str:
    return name.replace("_", " ")
