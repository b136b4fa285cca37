"""Read a file that a person wrote, and say where its mistakes are. Apps and eval cases both use this."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, TypeAdapter, ValidationError, model_validator

from sayso.adapters.app.settings import decode_file
from sayso.errors import SetupError

T = TypeVar("T")
KeyPath = tuple[str | int, ...]
"""The keys and indexes that lead from the top of a file to one value."""

Strings = Annotated[list[str], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]
"""A list of texts, or one by itself."""

_MESSAGES = {
    "missing": "it is missing: add it",
    "model_type": "it should be a table of keys and values",
    "dict_type": "it should be a table of keys and values",
    "string_type": "it should be text, in quotes",
    "too_short": "it is empty: fill it in, or leave it out",
    "string_too_short": "it is empty: fill it in",
}
ODD_SPACES = "\u00a0\u200b\u202f\u2060\ufeff"
"""Characters that come along with text copied from a page, and that an editor does not show."""
_PASTE_HINTS = {
    r"^\s*```": "Delete the ``` lines around it.",
    f"[{ODD_SPACES}]": "That line has a non-breaking or invisible space: type it again.",
    r"[\u2018-\u201e]": "Check for curly quotes: {} needs straight ones.",
}


class ConfigError(ValueError):
    def __init__(self, key: KeyPath, problem: str) -> None:
        super().__init__(problem)
        self.key = key

    def describe(self, path: Path, problem: str = "") -> str:
        """Word the error with its file and key. The key is as TOML writes it, with items counted from 1."""
        place = "".join(f"[{p + 1}]" if isinstance(p, int) else f".{_quoted(p)}" for p in self.key)
        problem = problem or str(self)
        sentence = problem if problem.endswith((".", "?")) else f"{problem}."
        return ": ".join(filter(None, [str(path), place.lstrip("."), sentence]))


class Table(BaseModel):
    """A table that refuses unknown keys, since a misspelt one may have been meant to require approval."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)
    misplaced: ClassVar[Mapping[str, str]] = {}
    """Keys that people put here by mistake, each with where it goes."""

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, given: Any) -> Any:
        for name in given if isinstance(given, dict) else ():
            if name in cls.misplaced:
                raise ConfigError((name,), f"it goes {cls.misplaced[name]}")
            if name not in cls.model_fields:
                raise ConfigError(
                    (str(name),), f"there is no such key. {suggestion(str(name), cls.model_fields)}"
                )
        return given

    def set_fields(self, *, without: Collection[str] = ()) -> dict[str, Any]:
        """Return only the keys that the file sets, so that each default is kept in one place."""
        return {name: value for name, value in self if name in self.model_fields_set and name not in without}


def suggestion(wrong: str, right: Collection[str]) -> str:
    if not right:
        return "None is defined."
    if close := get_close_matches(wrong.lower(), right, n=1):
        return f"Did you mean {close[0]}?"
    nearest = get_close_matches(wrong.lower(), right, n=1, cutoff=0)[0]
    return f"The nearest is {nearest}, of: {', '.join(right)}."


def paste_hint(line: str, language: str) -> str:
    """Return a hint if a line holds something that was pasted from a chat, a page or a word processor."""
    hints = (hint for pattern, hint in _PASTE_HINTS.items() if re.search(pattern, line, re.M))
    return next((f" {hint.format(language)}" for hint in hints), "")


def read_text(path: Path) -> str:
    if not path.is_file():
        if not str(path).isprintable():  # In double quotes, a Windows path's \n is a line break.
            raise SetupError(f"There is no file {str(path)!r}: write its path with / between folders.")
        raise SetupError(f"There is no file {path}: check the path.")
    return decode_file(path)


def validated(kind: type[T], document: object) -> T:
    try:
        return TypeAdapter(kind).validate_python(document)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
    cause = first.get("ctx", {}).get("error")
    problem = cause or _MESSAGES.get(first["type"]) or first["msg"].replace("Input should", "it should")
    key = (*first["loc"], *(cause.key if isinstance(cause, ConfigError) else ()))
    raise ConfigError(tuple(_as_written(key, document)), str(problem))


def _as_written(key: KeyPath, within: Any) -> Iterator[str | int]:
    """Yield a key's path as the file has it, without steps that validation added, such as a list index."""
    for step in key:
        if isinstance(within, dict) and isinstance(step, str):
            within = within.get(step)
        elif isinstance(within, list) and isinstance(step, int):
            within = within[step]
        else:
            continue
        yield step


@contextmanager
def errors_at(*key: str | int) -> Iterator[None]:
    """Report any error that is raised inside as a `ConfigError` at this key."""
    try:
        yield
    except ConfigError:
        raise
    except (ValueError, TypeError, SetupError) as error:
        raise ConfigError(key, str(error)) from None


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name) else f'"{name}"'
