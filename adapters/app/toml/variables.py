"""Expand `${VAR}`, and keep what it gave out of error messages."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from sayso.adapters.app.toml.validation import ConfigError, KeyPath

# `${{` is left alone: it is a dollar sign before a template's value.
_REFERENCE = re.compile(
    r"(?P<escape>\$\$\{)|\$\{(?!\{)(?:(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?\})?"
)


class Variables:
    def __init__(
        self, environment: Mapping[str, str], make_token: Callable[[str], str] | None = None
    ) -> None:
        """`make_token` is given the name of each unset variable in a caller's token, and stands in for it."""
        self._environment = environment
        self._make_token = make_token
        self._used: list[tuple[KeyPath, str, str]] = []

    def expand(self, value: Any, key: KeyPath = ()) -> Any:
        """Expand variables in a parsed document. Doing so after parsing means that none can add a key."""
        if key[:1] == ("mcp",) and key[2:] == ("title",):
            return value  # In "Refund ${amount}", that is a dollar sign before an argument.
        if isinstance(value, dict):
            return {name: self.expand(item, (*key, name)) for name, item in value.items()}
        if isinstance(value, list):
            return [self.expand(item, (*key, index)) for index, item in enumerate(value)]
        return _REFERENCE.sub(partial(self._value, key), value) if isinstance(value, str) else value

    def _value(self, key: KeyPath, reference: re.Match[str]) -> str:
        if reference["escape"]:
            return "${"
        if not (name := reference["name"]):
            raise ConfigError(key, "write a variable as ${NAME} or ${NAME:-default}, and a plain ${ as $${")
        if value := self._environment.get(name, "").strip():
            self._used.append((key, name, value))
            return value
        if (
            self._make_token
            and key[:1] == ("callers",)
            and key[2:] == ("token",)
            and not reference["default"]
        ):
            return self._make_token(name)
        if reference["default"] is None:
            raise ConfigError(key, f"the variable {name} is not set: set it in the environment, or in .env")
        return reference["default"]

    def redact(self, error: ConfigError) -> str:
        """Return an error's message, with each variable's name in place of its value."""
        names = {
            form.lower(): name
            for key, name, value in self._used
            # Pairwise, since a mistake may be about a whole table, or about an item made from one text.
            if all(ours == theirs for ours, theirs in zip(key, error.key, strict=False))
            for form in _forms(value)
        }
        text = str(error)
        if not names:
            return text
        forms = sorted(names, key=len, reverse=True)
        pattern = "|".join(f"({_pattern(form)})" for form in forms)
        return re.sub(
            pattern, lambda found: f"${{{names[forms[(found.lastindex or 1) - 1]]}}}", text, flags=re.I
        )


def _forms(value: str) -> set[str]:
    """Return the ways that a message may quote a value: whole, as one of a list, or as a tidied path."""
    parts = {value, str(Path(value)), *(part.strip() for part in value.split(","))}
    return {form for part in parts for form in (part, repr(part)[1:-1]) if re.search(r"\w", form)}


def _pattern(form: str) -> str:
    """Return a regex for one form of a value. A very short one matches only as a whole word."""
    return re.escape(form) if len(form) > 3 else rf"(?<!\w){re.escape(form)}(?!\w)"
