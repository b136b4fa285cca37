"""The Edit form: make a field for each editable parameter from its type, and read what is submitted."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, get_args

from sayso.channels.numbers import read_number
from sayso.core.approvals.requests import Request, same_json
from sayso.tools.arguments.display import InvalidArguments
from sayso.tools.arguments.parameters import Parameters, Signature
from sayso.tools.policies import Details

Submitted = Mapping[str, str | int | None]
"""By field: the text that was typed, or the index of the choice that was picked. None if it is empty."""

_MOST_FIELDS = 50
_MOST_CHOICES = 100
_ERROR_CHARS = 300
_HINTS = {
    "integer": "A whole number.",
    "number": "A number.",
    "decimal": "A number.",
    "date": "A date, such as 2030-12-31.",
    "date-time": "A time, such as 2030-12-31T09:00:00Z.",
    "array": "A list, in JSON.",
    "object": "In JSON.",
    "": "In JSON.",
}


class FormField:
    """An argument that an approver may change: a list to pick from if it has `choices`, else a text box."""

    def __init__(self, name: str, value: Any, parameters: dict[str, Any], *, exact: bool = False) -> None:
        """`exact` marks a `Decimal`, whose schema says only that it is a number or a string."""
        schema = parameters["properties"][name]
        variants = schema.get("anyOf", [schema])
        not_null = [variant for variant in variants if variant.get("type") != "null"]
        only = not_null[0] if len(not_null) == 1 else {}
        only = parameters.get("$defs", {}).get(only.get("$ref", "").rpartition("/")[2], only)
        kind = only.get("type", "")  # Empty where several types are possible.
        types = {str(variant.get("type")) for variant in not_null}
        if types == {"number", "integer"} or (exact and types == {"number", "string"}):
            kind = "decimal" if exact else "number"
        self._kind = "" if kind == "string" and not isinstance(value, str | None) else kind
        options = [True, False] if kind == "boolean" else only.get("enum", [])
        self._options: list[Any] = options if len(options) <= _MOST_CHOICES else []
        self._value, self._nullable = value, len(not_null) < len(variants)
        type_hint = None if self._options else _HINTS.get(only.get("format", self._kind))
        self._name, self._hint = name, " ".join(filter(None, [schema.get("description"), type_hint]))

    @property
    def name(self) -> str:
        """The argument's name."""
        return self._name

    @property
    def hint(self) -> str:
        """What to show under the box."""
        return self._hint

    @property
    def text(self) -> str:
        """The present value, as the text box shows it."""
        if self._value is None and self._nullable:
            return ""
        if self._kind in ("string", "decimal") and isinstance(self._value, str):
            return self._value
        return "" if self._kind == "string" else json.dumps(self._value, ensure_ascii=False)

    @property
    def multiline(self) -> bool:
        """Whether the box should have several lines."""
        return "\n" in self.text or len(self.text) > 60 or self._kind in ("array", "object")

    @property
    def choices(self) -> list[str]:
        """The labels to pick from."""
        return [("Yes" if each else "No") if isinstance(each, bool) else str(each) for each in self._options]

    @property
    def chosen(self) -> int | None:
        """The index of the present value in `choices`."""
        return next((n for n, option in enumerate(self._options) if same_json(option, self._value)), None)

    @property
    def optional(self) -> bool:
        """Whether it may be left empty."""
        return self._nullable or (self._kind == "string" and not self._options)

    def _read(self, submitted: str | int | None) -> Any:
        """Return the value that was submitted, or raise ValueError with words for whoever typed it."""
        if self._options:
            if submitted is None or submitted == "":
                return self._value if self.chosen is None else None
            if str(submitted) not in map(str, range(len(self._options))):
                raise ValueError("Pick one of the choices, by its index.")
            return self._options[int(submitted)]
        typed = "" if submitted is None else str(submitted)
        if typed.split() == self.text.split():  # Platforms trim what they hand back.
            return self._value
        if self._nullable and not typed.strip():
            return None
        if self._kind == "string":
            return typed
        if self._kind in ("integer", "number", "decimal"):
            return self._read_number(typed)
        try:
            return json.loads(typed)
        except (ValueError, RecursionError):
            return typed  # The tool's own validation says what is wrong with it.

    def _read_number(self, typed: str) -> int | float | str:
        whole = self._kind == "integer"
        number = read_number(typed, whole=whole, point_is_decimal=bool(re.search(r"\.\d{3}", self.text)))
        if self._kind == "decimal":
            return str(number)  # A float would round it.
        return int(number) if whole or number.as_tuple().exponent == 0 else float(number)


def fields_of(request: Request, parameters: Signature) -> list[FormField]:
    """Return a request's editable fields. They hold the input, and not what a validator has made of it."""
    assert request.action is not None
    values = request.action.arguments | request.action.inputs
    parameters = Details(values) if isinstance(parameters, Details) else parameters
    known = [name for name in request.policy.editable if name in values and name in parameters.names]
    declared = parameters.declared if isinstance(parameters, Parameters) else {}
    exact = {name for name, parameter in declared.items() if _takes_decimal(parameter.annotation)}
    return [
        FormField(name, values[name], parameters.schema, exact=name in exact) for name in known[:_MOST_FIELDS]
    ]


def _takes_decimal(hint: Any) -> bool:
    return hint is Decimal or any(map(_takes_decimal, get_args(hint)))


def read_edit(
    request: Request, parameters: Signature, submitted: Submitted
) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the arguments that a submitted form changes, or else what is wrong with it, by field."""
    assert request.action is not None
    fields = [field for field in fields_of(request, parameters) if field.name in submitted]
    changes, errors = {}, {}
    for field in fields:
        try:
            if not same_json(value := field._read(submitted[field.name]), field._value):
                changes[field.name] = value
        except ValueError as error:
            errors[field.name] = str(error)
    try:
        parameters.validate(json.dumps(request.action.inputs | changes))
    except InvalidArguments as error:
        if not (error.fields or errors):
            errors = under_a_field(str(error), list(changes or submitted))
        # A fault in an untouched field is left to the worker, which checks the whole edit again.
        errors |= {name: why[:_ERROR_CHARS] for name, why in error.fields.items() if name in changes}
    return {} if errors else changes, errors


def under_a_field(reason: str, names: Sequence[str]) -> dict[str, str]:
    """Put a reason that is about a whole edit under the field that it names, or else under the first."""
    named = [name for name in names if re.search(rf"\b{re.escape(name)}\b", reason, re.IGNORECASE)]
    return dict.fromkeys((named or names)[:1], reason[:_ERROR_CHARS])


@dataclass(frozen=True, kw_only=True)
class Form:
    """The form to show to someone who has pressed Edit."""

    person: str
    """Their id."""
    press: str
    """The `id` of their press, for a platform that opens a form only in answer to one."""
    value: str
    """What to give `Inbox.submit`."""
    fields: list[FormField]
    """One for each argument that they may change."""


class Forms(ABC):
    """A channel that can show a form. Its cards have an Edit button where the policy allows edits."""

    @abstractmethod
    async def show_form(self, form: Form) -> None:
        """Open the form for `form.person`. Give what they submit to `Inbox.submit`.

        A press of Edit is not stored, so a second delivery of it opens the form again.
        """
