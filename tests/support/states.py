"""Compare threads' states."""

import dataclasses
from collections.abc import Mapping

from pydantic import BaseModel


def plain(value):
    """A value in a form that compares by content and by type. The model's entries compare by identity."""
    if dataclasses.is_dataclass(value) or isinstance(value, BaseModel):
        return type(value), plain(vars(value))
    if isinstance(value, Mapping):
        return [(key, plain(each)) for key, each in value.items()]
    return (type(value), [*map(plain, value)]) if isinstance(value, tuple | list) else value
