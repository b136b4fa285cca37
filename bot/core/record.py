"""Frozen values: the base of everything that is stored, and how state is copied."""

from typing import TYPE_CHECKING

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """A frozen value that refuses unknown fields, so that an old worker never misreads a newer log.

    Fields at their default are not written. A default is therefore part of the log format: never change one.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")


if TYPE_CHECKING:
    from dataclasses import replace as replace
else:

    def replace(value, /, **changes):
        """As `dataclasses.replace`, which takes ten times as long over a thread, several times an event.

        A cached property is kept unless its class's `DERIVED` says that it follows from a changed field.
        """
        copy, fields = object.__new__(type(value)), value.__dict__ | changes
        for name, source in getattr(value, "DERIVED", ()):
            if source in changes:
                fields.pop(name, None)
        object.__setattr__(copy, "__dict__", fields)
        return copy
