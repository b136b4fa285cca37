"""A function's parameters as a JSON Schema, and a model's arguments checked against it.

Arguments have two forms. The input is what the model or an approver wrote, and only that is validated.
`Arguments.plain` shows what the tool receives. Aliases, validators and defaults make the two differ.
"""

import inspect
import json
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import cached_property
from types import SimpleNamespace
from typing import Annotated, Any, NamedTuple, Protocol, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, SecretStr, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from sayso.core.approvals.requests import same_json
from sayso.core.text import digest
from sayso.tools.arguments.display import ABSENT, UNKNOWN, Shown, own_text, show
from sayso.tools.arguments.display import InvalidArguments as InvalidArguments
from sayso.tools.arguments.generated import (
    CardMismatch,
    keep_unset,
    keeps_hidden_parts,
    matches_card,
    restore,
    with_clock,
    with_generated,
)
from sayso.tools.arguments.unknown import refuse_unknown_keys
from sayso.tools.context import Context
from sayso.tools.secrecy import MASK
from sayso.tools.user_code import bound_keywords, innermost, signature_of

MAX_ARGUMENT_CHARS = 100_000

Json = dict[str, Any]
Redact = Callable[[str], str]


class Arguments(NamedTuple):
    """A call's validated arguments."""

    values: dict[str, Any]
    """The Python objects that the tool receives."""
    plain: dict[str, Any]
    """The same values as JSON, for the card and the log."""


class Signature(Protocol):
    """A tool's parameters, whether they come from a Python function or from a JSON Schema."""

    schema: dict[str, Any]
    names: tuple[str, ...]
    signature: str
    """A digest of the schema. An approval lapses when it changes."""
    context_name: str | None

    def validate(
        self,
        arguments: str,
        *,
        recorded: Json | None = None,
        edited: Collection[str] = (),
        redact: Redact = str,
        lenient: bool = False,
    ) -> Arguments:
        """Check the input, and fill in defaults.

        Args:
            recorded: The `plain` of an earlier validation. Its generated values are kept, so that an approved
                call does not turn into another.
            edited: The parameters that have been changed since then.
            redact: Hides secrets in a default that pydantic would not have shown.
            lenient: The input is an earlier stage's result, which may have more keys than this tool takes.
        """

    def as_input(self, given: Json, plain: Json, redact: Redact = str) -> Json:
        """Return the input that gave `plain`, with generated values written in as far as they can be."""

    def plain(self, values: Json) -> Json:
        """Return what a card would show for these values."""


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class _Parsed:
    """The outcome of one validation. Its dictionaries are keyed by the names on the card."""

    def __init__(self, model: BaseModel, given: Any, redact: Redact) -> None:
        self._model, self.given, self.redact = model, given, redact

    @cached_property
    def dumped(self) -> Json:
        return self._model.model_dump(mode="json", by_alias=True, warnings=False, fallback=own_text)

    @cached_property
    def shown(self) -> dict[str, Shown]:
        try:
            return show(self._model, self.given, self.dumped, self.redact).parts or {}
        except InvalidArguments:
            raise
        except Exception as error:
            why = f"a serialiser or a computed field raised {type(error).__name__}"
            raise InvalidArguments(f"arguments: {why}") from None

    def restored(self, label: str, card: Any, second: Any, *, force: bool = False) -> Any:
        """Return one parameter's value, made to match the card, or raise `CardMismatch`."""
        current = self.shown[label]
        value = restore(current, card, second, force=force)
        changed = _Parsed(self._model.model_copy(update={current.entry.key: value}), self.given, self.redact)
        if not matches_card(changed.shown[label], card):
            raise CardMismatch
        return value


class Parameters:
    """The `Signature` of a Python function, validated by a pydantic model made from its type hints."""

    def __init__(
        self, function: Callable[..., Any], descriptions: Mapping[str, str], *, with_bound: bool = False
    ) -> None:
        name = function.__name__
        self.bound = {} if with_bound else bound_keywords(function)
        """What a `partial` has fixed. The model neither sees nor sets it."""
        self.context_name: str | None = None
        self.declared: dict[str, inspect.Parameter] = {}
        fields: dict[str, Any] = {}
        for parameter in signature_of(function).parameters.values():
            if parameter.name in self.bound:
                continue
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(
                    f"Tool {name} takes `{parameter}`: give each parameter a name that can be passed."
                )
            if parameter.name == "ctx" or _is_context(hint := _type_of(function, parameter)):
                self.context_name = parameter.name
            else:
                self.declared[parameter.name] = parameter.replace(
                    annotation=hint, kind=parameter.KEYWORD_ONLY
                )
                default = ... if parameter.default is parameter.empty else parameter.default
                # Aliased, so that a parameter may be called `schema` or `_id` without upsetting pydantic.
                fields[f"p{len(fields)}"] = (Annotated[hint, Field(alias=parameter.name)], default)
        try:
            config = ConfigDict(extra="forbid", allow_inf_nan=False)
            self._model: type[BaseModel] = create_model(name, __config__=config, **fields)
            self.schema = self._model.model_json_schema(schema_generator=_WithoutTitles)
        except PydanticUserError as error:
            raise TypeError(
                f"Tool {name} has a parameter type that JSON cannot carry: {error.message}"
            ) from None
        if "'type': 'generator'" in str(self._model.__pydantic_core_schema__):
            raise TypeError(f"Tool {name} takes an iterable, which showing it would use up: make it a list.")
        self.secrets = tuple(
            n for n, p in self.declared.items() if p.annotation in (SecretStr, SecretStr | None)
        )
        if json.dumps(self.schema).count('"writeOnly": true') > len(self.secrets):
            raise TypeError(f"Tool {name} has a secret inside another type: make it a `SecretStr` parameter.")
        del self.schema["title"]
        self.names: tuple[str, ...] = tuple(self.schema["properties"])
        self.signature = digest(json.dumps(self.schema, sort_keys=True))
        if self.bound:
            # An approval lapses when a bound value changes, as it does with a default.
            with suppress(TypeError):
                self.signature = Parameters(function, {}, with_bound=True).signature
        self._labels = {
            field.validation_alias: field.serialization_alias or key
            for key, field in self._model.model_fields.items()
            if isinstance(field.validation_alias, str)
        }
        for parameter_name, schema in self.schema["properties"].items():
            if descriptions.get(parameter_name):
                schema.setdefault("description", descriptions[parameter_name])

    def validate(
        self,
        arguments: str,
        *,
        recorded: Json | None = None,
        edited: Collection[str] = (),
        redact: Redact = str,
        lenient: bool = False,
    ) -> Arguments:
        text, recorded = json_text(arguments), recorded or {}
        # A request from an earlier release lists a partial's bound values among the arguments.
        bound = {
            name: v for name, v in self.bound.items() if name in recorded and same_json(v, recorded[name])
        }
        if bound:
            given = json.loads(text).items()
            text = json.dumps({k: v for k, v in given if k not in bound or not same_json(v, bound[k])})
        fresh = self._parse(text, redact)
        values = {label: part.value for label, part in fresh.shown.items()}
        plain = {label: part.plain for label, part in fresh.shown.items()}
        # What is already on a card stands, even if an earlier release dropped a part of its input.
        self._refuse_unknown_keys(fresh, edited if recorded or lenient else self.names)
        afresh = {self._labels.get(name, name) for name in edited}
        for label in (plain.keys() & recorded.keys()) - afresh:
            if not same_json(plain[label], recorded[label]):
                with suppress(CardMismatch):
                    values[label] = self._as_recorded(fresh, label, recorded[label])
                    plain[label] = recorded[label]
        return Arguments(
            dict(zip(self.declared, values.values(), strict=True)),
            plain if edited else plain | {name: recorded[name] for name in bound},
        )

    def _refuse_unknown_keys(self, fresh: _Parsed, names: Collection[str]) -> None:
        def plain_of(given: Json) -> Json | None:
            parsed = self._attempt(given, fresh.redact)
            return {label: part.plain for label, part in parsed.shown.items()} if parsed else None

        shown = {name: fresh.shown[label] for name, label in self._labels.items() if name in names}
        refuse_unknown_keys(fresh.given, shown, plain_of)

    def _as_recorded(self, fresh: _Parsed, label: str, card: Any) -> Any:
        """Return the value that a card shows for one parameter, or raise `CardMismatch`."""
        current, second = fresh.shown[label], self._validated_again(fresh, label)
        with suppress(CardMismatch):
            value = fresh.restored(label, card, with_clock(current, card, second))
            with suppress(CardMismatch):
                return self._rebuilt(fresh, label, card)
            return value
        reread = self._rewritten(fresh, label, card)
        again = reread.shown[label]
        if matches_card(again, card) and not same_json(fresh.dumped.get(label), card):
            # Such as the date that "tomorrow" was then. The validators still take it as it is.
            with suppress(CardMismatch):
                return fresh.restored(label, card, second, force=True)
            if not current.masks():
                return again.value
        elif same_json(reread.dumped.get(label), card):
            # An earlier release showed pydantic's dump. That stands if it left nothing out.
            return fresh.restored(label, again.plain, second)
        raise CardMismatch

    def _rebuilt(self, fresh: _Parsed, label: str, card: Any) -> Any:
        """Validate with the card's generated values in the input, so that what is derived from them fits."""
        current = fresh.shown[label]
        written = with_generated(current, card)
        if written is ABSENT or same_json(written, current.written):
            raise CardMismatch
        reread = self._rewritten(fresh, label, written)
        again = reread.shown[label]
        if not keeps_hidden_parts(again, current):
            raise CardMismatch
        keep_unset(again, current)
        return reread.restored(label, card, with_clock(again, card, self._validated_again(reread, label)))

    def _validated_again(self, parsed: _Parsed, label: str) -> Any:
        return self._parse(json.dumps(parsed.given), parsed.redact).shown[label].plain

    def _rewritten(self, fresh: _Parsed, label: str, written: Any) -> _Parsed:
        name = next((name for name, other in self._labels.items() if other == label), label)
        if parsed := self._attempt(fresh.given | {name: written}, fresh.redact):
            return parsed
        raise CardMismatch

    def as_input(self, given: Json, plain: Json, redact: Redact = str) -> Json:
        fresh = None if same_json(given, plain) else self._attempt(given, redact)
        if fresh is None:
            return given
        wanted = {}
        for name, label in self._labels.items():
            if label not in plain or (name in given and name in self.secrets):
                continue
            current, card = fresh.shown[label], plain[label]
            # Written out whole, a model's defaults would count as set, and a mask would become the value.
            if current.masks() or (
                current.parts is not None and (name in given or isinstance(current.value, BaseModel))
            ):
                card = with_generated(current, card)
            if card is not ABSENT:
                wanted[name] = card

        def holds(names: Collection[str]) -> bool:
            parsed = self._attempt(given | {name: wanted[name] for name in names}, redact)
            return parsed is not None and all(
                matches_card(parsed.shown[label], plain[label])
                and (
                    not fresh.shown[label].masks()
                    or keeps_hidden_parts(parsed.shown[label], fresh.shown[label])
                )
                for label in (self._labels[name] for name in names)
            )

        kept = wanted if holds(wanted) else [name for name in wanted if holds([name])]
        return given | {name: wanted[name] for name in kept}

    def plain(self, values: Json) -> Json:
        fields = dict(zip(self._model.model_fields, map(values.get, self.declared), strict=True))
        shown = _Parsed(self._model.model_construct().model_copy(update=fields), UNKNOWN, str).shown
        return {label: part.plain for label, part in shown.items()}

    def _attempt(self, given: Json, redact: Redact) -> _Parsed | None:
        """Try to validate input that we made up ourselves, at which a validator may raise anything."""
        with suppress(Exception):
            parsed = self._parse(json.dumps(given), redact)
            return parsed if parsed.shown else None
        return None

    def _parse(self, text: str, redact: Redact) -> _Parsed:
        if self.secrets and MASK in text:
            text = self._without_masks(text)
        try:
            return _Parsed(self._model.model_validate_json(text), json.loads(text), redact)
        except ValidationError as error:
            raise _invalid(error) from None
        except (TypeError, AttributeError, LookupError, ArithmeticError) as error:
            # Pydantic lets these through, and a validator raises them at a value of the wrong kind.
            raise InvalidArguments(f"arguments: a validator raised {type(error).__name__}") from None

    def _without_masks(self, text: str) -> str:
        """Drop masked secrets: a default is recorded as asterisks, which must not become the value."""
        with suppress(ValueError, AttributeError):
            given = json.loads(text).items()
            return json.dumps(
                {key: value for key, value in given if not (key in self.secrets and value == MASK)}
            )
        return text


def json_text(arguments: str) -> str:
    """Check the size of a model's arguments, and return them as JSON. Some models write nothing for none."""
    if len(arguments) > MAX_ARGUMENT_CHARS:
        raise InvalidArguments(f"The arguments are over the limit of {MAX_ARGUMENT_CHARS:,} characters.")
    return "{}" if arguments.strip() in ("", "null") else arguments


def explain(error: ValidationError, *, whole: str) -> str:
    """Describe the first few problems in a validation error, without quoting the input."""
    return str(_invalid(error, whole))


def _invalid(error: ValidationError, *whole: str) -> InvalidArguments:
    return InvalidArguments.at([(p["loc"] or whole, p["msg"]) for p in error.errors(include_input=False)])


def _is_context(hint: Any) -> bool:
    return (get_origin(hint) or hint) is Context


def _type_of(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    """Resolve one parameter's type. Those of `ctx` and of the result may exist only for a type checker."""
    tool, name = function.__name__, parameter.name
    if name == "self":
        raise TypeError(
            f"Tool {tool} is a method: make the tool from an instance, with tool(instance.{tool})."
        )
    if parameter.annotation is parameter.empty:
        raise TypeError(f"Tool {tool} needs a type for `{name}`, such as `{name}: str`.")
    namespace = getattr(innermost(function), "__globals__", {})

    def resolve(annotation: Any) -> Any:
        holder = SimpleNamespace(__annotations__={name: annotation})
        return get_type_hints(holder, namespace, include_extras=True)[name]

    try:
        return resolve(parameter.annotation)
    except NameError as error:
        with suppress(NameError, SyntaxError):  # So may the `Shop` of a `Context[Shop]`.
            written = parameter.annotation
            if _is_context(resolve(written.partition("[")[0]) if isinstance(written, str) else written):
                return Context
        raise TypeError(
            f"Tool {tool} cannot find the type of `{name}` ({error}): import it at run time."
        ) from None
