"""The Edit modal: a field for each editable parameter, made from its type, and the reading of it."""

import json
from dataclasses import dataclass
from typing import Any

from sayso.adapters.slack import modals
from sayso.adapters.slack.api import Json
from sayso.adapters.slack.kit import Pointer, label, line, rich, text
from sayso.core.approvals.requests import Request, same_json
from sayso.tools.arguments.parameters import InvalidArguments, Signature

_MOST_CHARS = 3_000
_MOST_FIELDS = 50
_MOST_OPTIONS = 100
_HINTS = {
    "integer": "A whole number.",
    "number": "A number.",
    "date": "A date, such as 2030-12-31.",
    "date-time": "A time, such as 2030-12-31T09:00:00Z.",
    "array": "A list, in JSON.",
    "object": "In JSON.",
    "": "In JSON.",
}


@dataclass(frozen=True)
class _Field:
    name: str
    value: Any
    kind: str
    """A JSON Schema type, or empty where several are possible."""
    options: list[Any]
    nullable: bool
    hint: str

    @property
    def written(self) -> str:
        if self.value is None and self.nullable:
            return ""
        return self.value if self.kind == "string" else json.dumps(self.value, ensure_ascii=False)

    @property
    def selected(self) -> int | None:
        return next((n for n, option in enumerate(self.options) if same_json(option, self.value)), None)

    @property
    def fits(self) -> bool:
        return len(self.written) <= _MOST_CHARS

    def block(self) -> Json:
        element: Json
        if self.options:
            options = [
                {"text": label(_shown(o)[:75] or "(empty)"), "value": str(n)}
                for n, o in enumerate(self.options)
            ]
            chosen = {} if self.selected is None else {"initial_option": options[self.selected]}
            element = {"type": "static_select", "options": options, **chosen}
        else:
            long = "\n" in self.written or len(self.written) > 60 or self.kind in ("array", "object")
            element = {"type": "plain_text_input", "multiline": long}
            element |= {"initial_value": self.written} if self.written else {}
        return {
            "type": "input",
            "block_id": self.name,
            "optional": self.nullable or (self.kind == "string" and not self.options),
            "label": label(self.name),
            "element": {**element, "action_id": self.name},
            **({"hint": label(self.hint[:300])} if self.hint else {}),
        }

    def read(self, state: Json) -> Any:
        if self.options:
            if chosen := state.get("selected_option"):
                return self.options[int(chosen["value"])]
            return self.value if self.selected is None else None
        typed = state.get("value") or ""
        if typed.split() == self.written.split():  # Slack trims what it hands back.
            return self.value
        if self.nullable and not typed.strip():
            return None
        if self.kind == "string":
            return typed
        try:
            return json.loads(typed)
        except (ValueError, RecursionError):
            return typed  # The tool's own validation says what is wrong with it.


def _shown(option: Any) -> str:
    return ("Yes" if option else "No") if isinstance(option, bool) else str(option)


def _fields(request: Request, parameters: Signature) -> list[_Field]:
    """They hold the input, and not what a validator has made of it, since what is typed is validated."""
    assert request.action is not None
    values = request.action.arguments | request.action.inputs
    known = [name for name in request.policy.editable if name in values and name in parameters.names]
    return [_field(name, values[name], parameters.schema) for name in known[:_MOST_FIELDS]]


def _field(name: str, value: Any, whole: Json) -> _Field:
    schema = whole["properties"][name]
    forms = schema.get("anyOf", [schema])
    real = [form for form in forms if form.get("type") != "null"]
    form = real[0] if len(real) == 1 else {}
    form = whole.get("$defs", {}).get(form.get("$ref", "").rpartition("/")[2], form)
    kind = form.get("type", "")
    kind = "" if kind == "string" and not isinstance(value, str | None) else kind
    options = [True, False] if kind == "boolean" else form.get("enum", [])
    options = options if len(options) <= _MOST_OPTIONS else []
    hints = [schema.get("description"), None if options else _HINTS.get(form.get("format", kind))]
    return _Field(
        name, value, kind, options, nullable=len(real) < len(forms), hint=" ".join(filter(None, hints))
    )


def modal(pointer: Pointer, request: Request, parameters: Signature) -> Json:
    blocks = [
        field.block()
        if field.fits
        else rich(line(text(f"{field.name} is too long to edit here.", italic=True)))
        for field in _fields(request, parameters)
    ]
    note = rich(line(text("Saving does not approve it: the card asks again, with the new values.")))
    return modals.form(pointer, "edit", title="Edit this request", submit="Save", blocks=[*blocks, note])


def read(state: Json, request: Request, parameters: Signature) -> tuple[dict[str, Any], dict[str, str]]:
    """The changes that were submitted, or what is wrong with them, by field."""
    assert request.action is not None
    fields = [field for field in _fields(request, parameters) if field.name in state]
    typed = {field.name: field.read(state[field.name][field.name]) for field in fields}
    changes = {f.name: typed[f.name] for f in fields if not same_json(typed[f.name], f.value)}
    try:
        parameters.validate(json.dumps(request.action.inputs | changes))
    except InvalidArguments as error:
        if not error.fields:
            return {}, {name: str(error)[:300] for name in list(changes or typed)[:1]}
        # A fault in an untouched field is left to the worker, which checks the whole edit again.
        if errors := {name: why[:300] for name, why in error.fields.items() if name in changes}:
            return {}, errors
    return changes, {}
