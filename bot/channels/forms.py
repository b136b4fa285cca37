"""The Edit form: make a field for each editable parameter from its type, and read what is submitted."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sayso.core.approvals.requests import Request, same_json
from sayso.tools.arguments.display import InvalidArguments
from sayso.tools.arguments.parameters import Signature

Submitted = Mapping[str, str | int | None]
"""By field: the text that was typed, or the index of the choice that was picked. None if it is empty."""

_MOST_FIELDS = 50
_MOST_CHOICES = 100
_ERROR_CHARS = 300
_HINTS = {
    "integer": "A whole number.",
    "number": "A number.",
    "date": "A date, such as 2030-12-31.",
    "date-time": "A time, such as 2030-12-31T09:00:00Z.",
    "array": "A list, in JSON.",
    "object": "In JSON.",
    "": "In JSON.",
}


class FormField:
    """An argument that an approver may change: a list to pick from if it has `choices`, else a text box."""

    def __init__(self, name: str, value: Any, parameters: dict[str, Any]) -> None:
        schema = parameters["properties"][name]
        variants = schema.get("anyOf", [schema])
        not_null = [variant for variant in variants if variant.get("type") != "null"]
        only = not_null[0] if len(not_null) == 1 else {}
        only = parameters.get("$defs", {}).get(only.get("$ref", "").rpartition("/")[2], only)
        kind = only.get("type", "")  # Empty where several types are possible.
        self._kind = "" if kind == "string" and not isinstance(value, str | None) else kind
        options = [True, False] if kind == "boolean" else only.get("enum", [])
        self._options: list[Any] = options if len(options) <= _MOST_CHOICES else []
        self._value, self._nullable = value, len(not_null) < len(variants)
        type_hint = None if self._options else _HINTS.get(only.get("format", self._kind))
        self._name, self._hint = name, " ".join(filter(None, [schema.get("description"), type_hint]))

    @property
    def name(self) -> str:
        return self._name

    @property
    def hint(self) -> str:
        return self._hint

    @property
    def text(self) -> str:
        """The present value, as the text box shows it."""
        if self._value is None and self._nullable:
            return ""
        return self._value if self._kind == "string" else json.dumps(self._value, ensure_ascii=False)

    @property
    def multiline(self) -> bool:
        return "\n" in self.text or len(self.text) > 60 or self._kind in ("array", "object")

    @property
    def choices(self) -> list[str]:
        return [("Yes" if each else "No") if isinstance(each, bool) else str(each) for each in self._options]

    @property
    def chosen(self) -> int | None:
        """The index of the present value in `choices`."""
        return next((n for n, option in enumerate(self._options) if same_json(option, self._value)), None)

    @property
    def optional(self) -> bool:
        """Whether it may be left empty."""
        return self._nullable or (self._kind == "string" and not self._options)

    def _offers(self, submitted: str | int | None) -> bool:
        indexes = map(str, range(len(self._options)))
        return not self._options or submitted in (None, "") or str(submitted) in indexes

    def _read(self, submitted: str | int | None) -> Any:
        if self._options:
            if submitted is None or submitted == "":
                return self._value if self.chosen is None else None
            return self._options[int(submitted)]
        typed = "" if submitted is None else str(submitted)
        if typed.split() == self.text.split():  # Platforms trim what they hand back.
            return self._value
        if self._nullable and not typed.strip():
            return None
        if self._kind == "string":
            return typed
        try:
            return json.loads(typed)
        except (ValueError, RecursionError):
            return typed  # The tool's own validation says what is wrong with it.


def fields_of(request: Request, parameters: Signature) -> list[FormField]:
    """Return a request's editable fields. They hold the input, and not what a validator has made of it."""
    assert request.action is not None
    values = request.action.arguments | request.action.inputs
    known = [name for name in request.policy.editable if name in values and name in parameters.names]
    return [FormField(name, values[name], parameters.schema) for name in known[:_MOST_FIELDS]]


def read_edit(
    request: Request, parameters: Signature, submitted: Submitted
) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the arguments that a submitted form changes, or else what is wrong with it, by field."""
    assert request.action is not None
    fields = [field for field in fields_of(request, parameters) if field.name in submitted]
    if unknown := [field.name for field in fields if not field._offers(submitted[field.name])]:
        return {}, dict.fromkeys(unknown, "Pick one of the choices, by its index.")
    typed = {field.name: field._read(submitted[field.name]) for field in fields}
    changes = {f.name: typed[f.name] for f in fields if not same_json(typed[f.name], f._value)}
    try:
        parameters.validate(json.dumps(request.action.inputs | changes))
    except InvalidArguments as error:
        if not error.fields:
            return {}, {name: str(error)[:_ERROR_CHARS] for name in list(changes or typed)[:1]}
        # A fault in an untouched field is left to the worker, which checks the whole edit again.
        if errors := {name: why[:_ERROR_CHARS] for name, why in error.fields.items() if name in changes}:
            return {}, errors
    return changes, {}


@dataclass(frozen=True, kw_only=True)
class Form:
    """The form to show to someone who has pressed Edit."""

    person: str
    press: str
    """The `id` of their press, for a platform that opens a form only in answer to one."""
    value: str
    """What to give `Inbox.submit`."""
    fields: list[FormField]


class Forms(ABC):
    """A channel that can show a form. Its cards have an Edit button where the policy allows edits."""

    @abstractmethod
    async def show_form(self, form: Form) -> None:
        """Open the form for `form.person`. Give what they submit to `Inbox.submit`."""
