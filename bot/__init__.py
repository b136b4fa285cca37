"""An agent that asks before it acts."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sayso._exports import *  # noqa: F403
else:
    # They are loaded at first use, since `sayso hook` runs before each command of a coding agent.

    def __getattr__(name: str) -> object:
        exports = import_module("sayso._exports")
        globals().update({each: getattr(exports, each) for each in ("__all__", *exports.__all__)})
        if name not in globals():
            raise AttributeError(f"module 'sayso' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        __getattr__("__all__")
        return list(globals())
