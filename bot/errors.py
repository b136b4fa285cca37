"""The error for a mistake in the set-up, which any layer may raise."""

from importlib.util import find_spec

EXTRAS = {
    "a2a": "a2a-sdk>=1.4.1,<2",
    "anthropic": "anthropic[aiohttp]>=2.25,<3",
    "asyncpg": "asyncpg>=0.32,<1",
}
"""The optional modules, and the requirement that provides each."""


class SetupError(Exception):
    """Something that the operator must fix, said in one sentence."""


def require_extra(module: str, needed_by: str) -> None:
    """Raise a `SetupError` with the install command, if an optional module is missing."""
    # Not `sayso[extra]`: Sayso is in no package index, so pip could fetch a stranger's package of that name.
    if find_spec(module) is None:
        raise SetupError(f"{needed_by} needs a package that is missing: pip install '{EXTRAS[module]}'")
