"""The base class of every stored value, and the one way to copy a frozen value with changes."""

from typing import TYPE_CHECKING, dataclass_transform

from pydantic import BaseModel, ConfigDict, Field


@dataclass_transform(kw_only_default=True, field_specifiers=(Field,))  # Lets mypy check `replace` on it.
class Record(BaseModel):
    """A frozen value that refuses unknown fields, so that an old worker never misreads a newer log.

    Fields at their default are not written. A default is therefore part of the log format: never change one.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")


if TYPE_CHECKING:
    from dataclasses import replace as replace  # mypy checks this function's keywords against the fields.
else:

    def replace(value, /, **changes):
        """Copy a frozen dataclass or a `Record`, with some fields changed. Nothing is validated.

        `dataclasses.replace` runs `__init__` again, which adds about a twentieth to a conversation's CPU.
        """
        if hasattr(value, "model_copy"):
            return value.model_copy(update=changes)
        copy = object.__new__(type(value))
        object.__setattr__(copy, "__dict__", value.__dict__ | changes)
        return copy
