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
from typing import Annotated, Any, NamedTuple, Protocol, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, SecretStr, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from sayso.core.requests import same_json
from sayso.core.text import digest
from sayso.tools.calling import bound_keywords, innermost, signature_of
from sayso.tools.context import Context
from sayso.tools.showing import MASK, Changed, Member, Shown, own_text, restore, show, unchanged
from sayso.tools.showing import InvalidArguments as InvalidArguments

MAX_ARGUMENT_CHARS = 100_000

Json = dict[str, Any]
Redact = Callable[[str], str]


class Arguments(NamedTuple):
    values: dict[str, Any]
    """As Python objects, for the tool."""
    plain: dict[str, Any]
    """As JSON, for the card and the log."""


class Signature(Protocol):
    """What a tool takes."""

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
    ) -> Arguments:
        """Check the input, and fill in defaults.

        Args:
            recorded: The `plain` of an earlier validation. Its generated values are kept, so that an approved
                call does not turn into another.
            edited: The parameters that have been changed since then.
            redact: Hides secrets in a default that pydantic would not have shown.
        """

    def as_input(self, given: Json, plain: Json) -> Json:
        """The input that gave `plain`, with generated values written in as far as they can be."""

    def plain(self, values: Json) -> Json:
        """What a card would show for these values."""


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class _Parsed:
    """One validation. Its dictionaries are by the names on the card."""

    def __init__(self, model: BaseModel, redact: Redact) -> None:
        self._model, self._redact = model, redact

    @cached_property
    def dumped(self) -> Json:
        return self._model.model_dump(mode="json", by_alias=True, warnings=False, fallback=own_text)

    @cached_property
    def shown(self) -> dict[str, Shown]:
        try:
            return show(Member("", "", self._model), self.dumped, self._redact).parts or {}
        except InvalidArguments:
            raise
        except Exception as error:
            why = f"a serialiser or a computed field raised {type(error).__name__}"
            raise InvalidArguments(f"arguments: {why}") from None

    def replacing(self, label: str, value: Any) -> "_Parsed":
        return _Parsed(self._model.model_copy(update={self.shown[label].member.key: value}), self._redact)


class Parameters:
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
            if parameter.name == "ctx" or (hint := _type_of(function, parameter)) is Context:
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
        afresh = {self._labels.get(name, name) for name in edited}
        for label in (plain.keys() & recorded.keys()) - afresh:
            if not same_json(plain[label], recorded[label]):
                with suppress(Changed):
                    values[label] = self._as_recorded(text, fresh, label, recorded[label], redact)
                    plain[label] = recorded[label]
        return Arguments(
            dict(zip(self.declared, values.values(), strict=True)),
            plain if edited else plain | {name: recorded[name] for name in bound},
        )

    def _as_recorded(self, text: str, fresh: _Parsed, label: str, card: Any, redact: Redact) -> Any:
        """The value of one parameter that its card stands for. Raises `Changed` if it needs a new card."""
        now, twin = fresh.shown[label], self._parse(text, redact).shown[label].plain

        def restored(target: Any, *, free: bool = False) -> Any:
            value = restore(now, target, twin, free=free)
            if not unchanged(fresh.replacing(label, value).shown[label], target):
                raise Changed
            return value

        with suppress(Changed):
            return restored(card)
        name = next((name for name, other in self._labels.items() if other == label), label)
        reread = self._attempt(json.loads(text) | {name: card}, redact)
        if reread is None:
            raise Changed
        again = reread.shown[label]
        if unchanged(again, card) and not same_json(fresh.dumped.get(label), card):
            # Such as the date that "tomorrow" was then. The validators still take it as it is.
            with suppress(Changed):
                return restored(card, free=True)
            return again.value
        if same_json(reread.dumped.get(label), card):
            # An earlier release showed pydantic's dump. That stands if it left nothing out.
            return restored(again.plain)
        raise Changed

    def as_input(self, given: Json, plain: Json) -> Json:
        fresh = None if same_json(given, plain) else self._attempt(given)
        if fresh is None:
            return given
        wanted = {}
        for name, label in self._labels.items():
            if label not in plain or (name in given and name in self.secrets):
                continue
            now, card = fresh.shown[label], plain[label]
            if now.parts is not None and name in given:
                wanted[name] = _with_generated(given[name], now.plain, card)
            # Written out, a model's defaults would count as set.
            elif not (now.parts and isinstance(now.value, BaseModel) and same_json(now.plain, card)):
                wanted[name] = card

        def holds(names: Collection[str]) -> bool:
            parsed = self._attempt(given | {name: wanted[name] for name in names})
            labels = [self._labels[name] for name in names]
            return bool(parsed and all(unchanged(parsed.shown[label], plain[label]) for label in labels))

        kept = wanted if holds(wanted) else [name for name in wanted if holds([name])]
        return given | {name: wanted[name] for name in kept}

    def plain(self, values: Json) -> Json:
        fields = dict(zip(self._model.model_fields, map(values.get, self.declared), strict=True))
        shown = _Parsed(self._model.model_construct().model_copy(update=fields), str).shown
        return {label: part.plain for label, part in shown.items()}

    def _attempt(self, given: Json, redact: Redact = str) -> _Parsed | None:
        """For input that nobody wrote, at which a validator may raise anything."""
        with suppress(Exception):
            parsed = self._parse(json.dumps(given), redact)
            return parsed if parsed.shown else None
        return None

    def _parse(self, text: str, redact: Redact) -> _Parsed:
        if self.secrets and MASK in text:
            text = self._without_masks(text)
        try:
            return _Parsed(self._model.model_validate_json(text), redact)
        except ValidationError as error:
            fields = {str(p["loc"][0]): p["msg"] for p in error.errors(include_input=False) if p["loc"]}
            raise InvalidArguments(explain(error, whole="arguments"), fields) from None
        except (TypeError, AttributeError, LookupError, ArithmeticError) as error:
            # Pydantic lets these through, and a validator raises them at a value of the wrong kind.
            raise InvalidArguments(f"arguments: a validator raised {type(error).__name__}") from None

    def _without_masks(self, text: str) -> str:
        """A secret's default is recorded as asterisks, which must not come back as its value."""
        with suppress(ValueError, AttributeError):
            given = json.loads(text).items()
            return json.dumps(
                {key: value for key, value in given if not (key in self.secrets and value == MASK)}
            )
        return text


def _with_generated(given: Any, fresh: Any, card: Any) -> Any:
    """Add to the input each field that it lacks, and that came out differently this time than on the card."""
    if all(isinstance(each, list) and len(each) == len(given) for each in (given, fresh, card)):
        return list(map(_with_generated, given, fresh, card))
    if not all(isinstance(each, dict) for each in (given, fresh, card)):
        return given
    generated = {key: item for key, item in card.items() if not same_json(fresh.get(key), item)}
    return generated | {
        key: _with_generated(item, fresh.get(key), card.get(key)) for key, item in given.items()
    }


def json_text(arguments: str) -> str:
    """What a model wrote, if it is within the limit. Some write nothing for a tool with no parameters."""
    if len(arguments) > MAX_ARGUMENT_CHARS:
        raise InvalidArguments(f"The arguments are over the limit of {MAX_ARGUMENT_CHARS:,} characters.")
    return "{}" if arguments.strip() in ("", "null") else arguments


def explain(error: ValidationError, *, whole: str) -> str:
    problems = error.errors(include_input=False)[:5]
    return "; ".join(f"{'.'.join(map(str, p['loc'])) or whole}: {p['msg']}" for p in problems)


def _type_of(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    """Resolved one by one, since the types of `ctx` and of the result may exist only for a type checker."""
    tool, name = function.__name__, parameter.name
    if name == "self":
        raise TypeError(
            f"Tool {tool} is a method: make the tool from an instance, with tool(instance.{tool})."
        )
    if parameter.annotation is parameter.empty:
        raise TypeError(f"Tool {tool} needs a type for `{name}`, such as `{name}: str`.")
    holder = SimpleNamespace(__annotations__={name: parameter.annotation})
    namespace = getattr(innermost(function), "__globals__", {})
    try:
        return get_type_hints(holder, namespace, include_extras=True)[name]
    except NameError as error:
        raise TypeError(
            f"Tool {tool} cannot find the type of `{name}` ({error}): import it at run time."
        ) from None
