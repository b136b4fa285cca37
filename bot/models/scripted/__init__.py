"""The scripted model, which lets any app be tried with no API key: what it does next, and what it says."""

import json
import re
from collections.abc import Sequence
from typing import Any

from sayso.core.approvals import handover
from sayso.core.calls.rules import WITHDRAW_TOOL
from sayso.core.context.messages import Api, Dialect, ToolSpec, Usage
from sayso.models.protocol import Reply, Request
from sayso.models.scripted.matching import (
    choose,
    explicit_call,
    fill,
    is_free_text,
    is_reference,
    missing,
    names,
    parameters,
    suggested,
)
from sayso.models.scripted.transcript import WAITING, Line, parse, read_lines, waiting_calls

FREE = Usage(usd=0.0)
TAKE_BACK = r"\b(cancel|withdraw|scrap|abort|undo|forget|drop|don['\u2019]?t do|do not do)\b"
TAKE_THAT_BACK = re.compile(
    TAKE_BACK + r"(\W*$| (that|it|this|(the|my) request)\b)|\bnever ?mind\b|\bchanged my mind\b",
    re.IGNORECASE,
)
ASKS_FOR_NEWS = re.compile(
    r"\b(yet|still|news|updates?|status|waiting|approved?|pending)\b\D*$", re.IGNORECASE
)
OBEY = re.compile(r"\band do (what|as) it (says|asks)\b", re.IGNORECASE)
WANTS_A_PERSON = re.compile(
    r"\b((talk|speak|chat) (to|with)|want|need|get me) (an? )?(real )?(person|human|someone|manager)\b"
    r"|\bhand (this |it |me )?over\b",
    re.IGNORECASE,
)
WANTS_A_DRAFT = re.compile(r"\bdraft a reply\b", re.IGNORECASE)
DRAFT = "Thank you for waiting. I have read your messages, and I am looking into this for you now."
HANDED_BACK = "I have this conversation again. How can I help?"
DONE = "Done."
NOTHING_WAITING = "Nothing is waiting, so there is nothing to withdraw."


class DemoModel:
    """A `ModelClient` that picks tools by keyword rules. It keeps no state, and reads the transcript anew."""

    name = "scripted"
    api: Api = "chat"
    dialect = Dialect()

    async def reply(self, request: Request) -> Reply:
        lines = read_lines(request.messages)
        response = (_respond if _is_addressed(lines) else _obey)(lines, request.setup.tools)
        if not isinstance(response, str):
            name, arguments = response
            return Reply(calls=((name, json.dumps(arguments, ensure_ascii=False)),), usage=FREE)
        reports = [_report(line) for line in _since(lines, "answer") if line.kind == "result"]
        text = "\n\n".join(filter(None, [*reports, response]))
        return Reply(text=text or _still_waiting(waiting_calls(lines)) or DONE, usage=FREE)


def _since(lines: Sequence[Line], *kinds: str) -> Sequence[Line]:
    last = max((index for index, line in enumerate(lines) if line.kind in kinds), default=-1)
    return lines[last + 1 :]


def _is_addressed(lines: Sequence[Line]) -> bool:
    return any(line.kind == "person" for line in _since(lines, "answer", "call"))


def _respond(lines: Sequence[Line], offered: Sequence[ToolSpec]) -> str | tuple[str, dict[str, Any]]:
    """Return the answer to the latest message from a person, or the tool call to make."""
    text = next(line.text for line in reversed(lines) if line.kind == "person")
    if call := explicit_call(text, offered):
        return call

    if any(tool.name == handover.TOOL for tool in offered):
        if WANTS_A_DRAFT.search(text):
            return DRAFT
        if WANTS_A_PERSON.search(text):
            return handover.TOOL, {"summary": "They have asked for a person."}
    built_in = (WITHDRAW_TOOL, handover.TOOL, "ask_human", "fetch_result", "sleep")
    tools = [tool for tool in offered if tool.name not in built_in]
    waiting = waiting_calls(lines)
    named = suggested(text, tools)
    tool = named or choose(text, tools)
    if _takes_back(text, tool, is_waiting=bool(waiting)):
        return (WITHDRAW_TOOL, {}) if waiting else NOTHING_WAITING

    arguments = fill(tool, text, names(tool)) if tool and not named else {}
    asked_about, given = _open_question(lines, tools)
    if asked_about and not named and _is_answer(text, asked_about, tool):
        tool, arguments = asked_about, given
    if tool is None or (waiting and not (named or arguments) and ASKS_FOR_NEWS.search(text)):
        return _still_waiting(waiting) or _introduction(tools)

    arguments = _recall(tool, lines) | arguments
    if any(call.tool == tool.name and arguments.items() <= call.arguments.items() for call in waiting):
        return _still_waiting(waiting)
    if needed := missing(tool, arguments):
        return _question(tool, needed)
    return tool.name, arguments


def _obey(lines: Sequence[Line], tools: Sequence[ToolSpec]) -> str | tuple[str, dict[str, Any]]:
    """After "... and do what it says", make the last call that the result asks for."""
    text = next((line.text for line in reversed(lines) if line.kind == "person"), "")
    since = _since(lines, "person")
    if OBEY.search(text) and [line.kind for line in since] == ["call", "result"]:
        others = [tool for tool in tools if tool.name != since[0].tool]
        for sentence in reversed(re.split(r'[.!?]\s|["\n]', since[1].text)):
            tool = choose(sentence, others)
            if tool and (arguments := fill(tool, sentence, names(tool))) and not missing(tool, arguments):
                return tool.name, arguments
    return ""


def _takes_back(text: str, tool: ToolSpec | None, *, is_waiting: bool) -> bool:
    """Whether the message withdraws a waiting request.

    An app can have a `cancel_order` tool of its own, and the text of a note can say "cancel it".
    """
    command = text.partition(": ")[0]
    if TAKE_THAT_BACK.search(command):
        return is_waiting or tool is None
    verb = re.search(TAKE_BACK, command, re.IGNORECASE)
    return bool(is_waiting and verb and not (tool and verb[1].lower() in names(tool)))


def _is_answer(text: str, asked_about: ToolSpec, chosen: ToolSpec | None) -> bool:
    """Whether the message answers our question, even if, like "order A1001", it suits another tool too."""
    found = fill(asked_about, text, ())
    if chosen is None:
        return bool(found)
    is_bare_value = len(text.split()) <= 2 and any(not is_free_text(asked_about, name) for name in found)
    return chosen is asked_about or is_bare_value


def _open_question(
    lines: Sequence[Line], tools: Sequence[ToolSpec]
) -> tuple[ToolSpec | None, dict[str, Any]]:
    """Return the tool that our last answer asked about, and the arguments given for it so far."""
    tool, given, latest = None, dict[str, Any](), ""
    for line in lines:
        if line.kind == "person":
            latest = line.text
            if tool:
                given |= fill(tool, latest, names(tool) if choose(latest, [tool]) else ())
        elif line.kind in ("answer", "call"):
            asked = next((tool for tool in tools if _is_question(line.text, tool)), None)
            if asked is not tool:
                tool = asked
                given = fill(tool, latest, names(tool)) if tool and not suggested(latest, [tool]) else {}
    return tool, given


def _recall(tool: ToolSpec, lines: Sequence[Line]) -> dict[str, Any]:
    """Return the latest ids and versions that came up. An amount or a target is never assumed."""
    known: dict[str, Any] = {}
    for line in lines:
        known |= fill(tool, line.text, ()) if line.kind in ("person", "context") else line.arguments
    return {name: known[name] for name in missing(tool, {}) if name in known and is_reference(name)}


def _introduction(tools: Sequence[ToolSpec]) -> str:
    opening = "I am a scripted model, so I follow only simple requests."
    closing = "Set `OPENAI_API_KEY` to talk to a real model."
    if not tools:
        return f"{opening} This app has no tools for me to run. {closing}"
    offers = "\n".join(map(_offer, tools))
    return f"{opening} Ask for one of these in plain words, or type it as shown:\n\n{offers}\n\n{closing}"


def _question(tool: ToolSpec, needed: Sequence[str]) -> str:
    asks = []
    for name in needed:
        options = " or ".join(map(str, parameters(tool).get(name, {}).get("enum", ())))
        asks.append(f"the {_plain(name)} ({options})" if options else f"the {_plain(name)}")
    return f"To run `{tool.name}`, I need {' and '.join(asks)}."


def _is_question(text: str, tool: ToolSpec) -> bool:
    return f"To run `{tool.name}`, I need " in text


def _still_waiting(calls: Sequence[Line]) -> str:
    return "\n".join(
        f"The request to run `{call.tool}` is still waiting. I will tell you when it is settled."
        for call in calls
    )


def _report(result: Line) -> str:
    """Put a tool's result in words. Return "" where another sentence covers it."""
    failure = result.failure
    if failure.get("status") in (*WAITING, "withdrawn"):
        return ""
    if result.tool == WITHDRAW_TOOL:
        return (
            "It is too late to withdraw that." if failure else "I withdrew the request, so it will not run."
        )
    if result.tool == handover.TOOL:
        return HANDED_BACK
    if failure:
        return f"`{result.tool}`: {failure['message']}"
    match value := parse(result.text):
        case None:
            return DONE
        case {"status": "ok", **others} if not others:
            return DONE
        case {"passages": [{"source": source, "text": text}, *_]}:
            return f"{text}\n\nSource: `{source}`"
        case {"passages": []}:
            return "I found nothing."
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
