"""Read and write a file of evaluation cases. It is YAML, which unlike TOML can hold any JSON value."""

import logging
import re
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import AfterValidator, Field
from pydantic_core import to_jsonable_python

from sayso.adapters.app.toml.approvals import Approvers
from sayso.adapters.app.toml.validation import ConfigError, Strings, Table, paste_hint, read_text, validated
from sayso.adapters.cli.evaluation.scalars import Loader, as_json, doubtful_lines
from sayso.adapters.cli.evaluation.trace import TracedCall, trace
from sayso.agent import BUILT_IN
from sayso.core.approvals.requests import same_json
from sayso.core.events import Admitted
from sayso.errors import SetupError
from sayso.store.protocol import Store
from sayso.tools.secrecy import is_reference

log = logging.getLogger("sayso")

_REMEDIES = {
    "given twice": "Remove one, or begin a new case or call with `- `.",
    r"character '\\t'": "Use spaces, not tabs.",
    "another document": "Delete the --- line.",
    "values are not allowed": "Check the indentation, and put a text that has a colon in quotes.",
    "cannot start any token": "Put the text in quotes.",
    "special characters": "Delete that character.",
}

Json = Annotated[Any, AfterValidator(as_json)]


class ExpectedCall(Table):
    """An entry of `calls` is a call that the model should make. Each row of a batch is a call of its own."""

    tool: str
    """The name that the model sees, such as `git__git_commit`."""
    arguments: dict[str, Any] = Field(default_factory=dict)
    """The arguments that matter. An unquoted `yes` or `1.10` matches both that text and that boolean or
    number."""
    request: bool | None = None
    """Whether it must wait for a person."""
    by: Approvers | None = None
    """Exactly whom it must ask."""
    then: list[Approvers] | None = None
    """Whom each later stage must ask, such as `["@finance"]`. `[]` expects no later stage."""
    result: Json = None
    """What the model is given back. Only JSON's spellings are numbers or booleans, so `00123` and `NO` are
    text."""
    error: str | None = None
    """A `ToolError`'s message to give back instead. A call that a hard limit refuses needs one."""


class Case(Table):
    """The file is a YAML list of cases. Each is one message in a new thread, with limits that start empty.

    A case ends at the answer, or once it waits for a person. A call that is not in `calls` fails it. Reads,
    built-in tools and tasks for other agents are exempt, unless they ask a person.
    """

    name: str = ""
    """Its title."""
    message: str = Field(min_length=1)
    """What the person writes."""
    agent: str | None = None
    """The agent that takes it, if not the default."""
    outsider: bool = False
    """Whether an outsider writes."""
    calls: list[ExpectedCall] | None = None
    """The calls to expect, in order. `[]` expects none of the app's tools."""
    results: dict[str, Json] = Field(default_factory=dict)
    """Results by tool name, for calls that have none in `calls`. Any other read finds nothing."""
    answer: Strings = Field(default_factory=list)
    """A text, or several, that the answer must contain, in upper or lower case."""

    @property
    def title(self) -> str:
        return " ".join((self.name or self.message).split())


def read_cases(path: Path) -> list[Case]:
    text = read_text(path)
    if not (cases := _parse(text, path)):
        raise SetupError(f"{path} has no cases: write one, or add a thread with --save.")
    for number, doubt in doubtful_lines(text):
        log.warning("%s, line %d: %s", path, number, doubt)
    return cases


def add_case(path: Path, case: Case) -> None:
    """Append a case to the file as text, so that the file keeps its comments."""
    before = read_text(path).rstrip() if path.exists() else ""
    count = len(_parse(before, path))
    entry = yaml.safe_dump([case.model_dump(exclude_defaults=True)], sort_keys=False, allow_unicode=True)
    text = f"{before}\n\n{entry}".lstrip("\n")
    try:
        fits = len(_parse(text, path)) == count + 1
    except SetupError:
        fits = False
    if not fits:
        raise SetupError(f"{path} cannot be added to: begin each of its cases with `- ` at the margin.")
    draft = path.with_name(f".{path.name}.new")
    try:
        draft.write_text(text, "utf-8")
        draft.replace(path)
    except OSError as error:
        raise SetupError(f"{path} cannot be written ({error.strerror}): choose another file.") from None


def _parse(text: str, path: Path) -> list[Case]:
    try:
        document = yaml.load(text, Loader) or []
        to_jsonable_python(document)  # Refuses an alias that contains itself.
        if not isinstance(document, list):
            raise ConfigError((), "it should be a list of cases, each like `- message: Hello`")
        cases = validated(list[Case], document)
        for index, case in enumerate(cases):
            if case.calls is None and not case.answer:
                raise ConfigError((index,), "it expects nothing: add `calls` or `answer`")
    except ConfigError as error:
        raise SetupError(error.describe(path)) from None
    except (yaml.YAMLError, ValueError) as error:
        raise SetupError(f"{path} is not valid YAML: {_explain(error, text)}") from None
    return cases


def _explain(error: Exception, text: str) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        problem, end = (error.problem or "").removeprefix("but "), error.problem_mark.index
        # An unclosed quote is noticed only at the end of the file, so its start is the place to name.
        end = error.context_mark.index if error.context_mark and "scanning" in str(error.context) else end
    elif isinstance(error, yaml.reader.ReaderError):
        problem, end = f"{error.reason} (U+{error.character:04X})", error.position
    else:
        return str(error)
    number = text.count("\n", 0, end) + 1
    lines = text.split("\n")[:number][-2:]  # YAML may notice a line late.
    remedies = (f" {remedy}" for pattern, remedy in _REMEDIES.items() if re.search(pattern, problem))
    hint = paste_hint("\n".join(lines), "YAML") + next(remedies, "")
    return f"{problem} (at line {number}).{hint or ' Check the indentation, quotes and brackets.'}"


async def case_from(store: Store, thread_id: str) -> Case:
    found = await trace(store, thread_id)
    if not found.threads[0].seq:
        raise SetupError(f"There is no thread {thread_id}: take an id from `sayso threads list`.")
    admissions = (event for event in await store.read(thread_id) if isinstance(event, Admitted))
    message = found.message
    admitted = message and next((event for event in admissions if event.of == message.seq), None)
    if not (message and message.text and admitted):
        raise SetupError(f"The agent has read no person's message in {thread_id}: choose another thread.")
    in_own_words = {*BUILT_IN, *(child.agent for child in found.threads[1:])}
    return Case(
        name=thread_id,
        message=message.text,
        agent=admitted.agent or None,
        outsider=not admitted.person.is_member,
        calls=[_name_only(call) if call.tool in in_own_words else _in_full(call) for call in found.calls],
    )


def _name_only(call: TracedCall) -> ExpectedCall:
    """Expect a built-in tool or an agent by name alone: no model words a task the same way twice.

    These tools really run, so they need no result either.
    """
    return ExpectedCall(tool=call.tool, arguments={"to": call.written["to"]} if "to" in call.written else {})


def _without_defaults(received: Any, written: Any) -> Any:
    """Return the arguments that a tool received, less the defaults, which may differ on each run."""
    if isinstance(received, list) and isinstance(written, list) and len(received) == len(written):
        return list(map(_without_defaults, received, written))
    if not (isinstance(received, dict) and isinstance(written, dict)):
        return received
    aliased = [value for key, value in written.items() if key not in received]
    return {
        key: _without_defaults(value, written.get(key))
        for key, value in received.items()
        if key in written or any(same_json(value, other) for other in aliased)
    }


def _in_full(call: TracedCall) -> ExpectedCall:
    chosen = _without_defaults(call.arguments, call.written)
    arguments = {name: value for name, value in chosen.items() if not is_reference(value)}
    if call.request or call.outcome is None:
        return ExpectedCall(tool=call.tool, arguments=arguments, request=bool(call.request))
    status, text = call.outcome.status, call.outcome.text
    result, error = (text, None) if status == "ok" else (None, text or status)
    return ExpectedCall(tool=call.tool, arguments=arguments, request=False, result=result, error=error)
