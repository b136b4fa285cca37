"""Find and import the user's app."""

import gc
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from sayso.agent import NO_AGENT, Agent, Bot
from sayso.errors import SetupError

DEFAULT_FILE = "sayso.toml"


def default_app() -> str | None:
    """Return the app to use when neither the command nor SAYSO_APP names one."""
    return DEFAULT_FILE if Path(DEFAULT_FILE).exists() else None


def default_bot() -> Bot:
    return Bot(Agent("assistant", memory=True))


def is_toml(app: str) -> bool:
    return app.lower().endswith(".toml")


def load_app(app: str | None, *, make_token: Callable[[str], str] | None = None) -> Bot:
    """Load a `.toml` file, a `.py` file that defines `bot` or `agent`, or `module:name`.

    `make_token` is for the sandbox. It makes up a TOML caller's token, from the name of its unset variable.
    """
    app = app or default_app()
    if app is None:
        return default_bot()
    if is_toml(app):
        from sayso.adapters.app.toml.loader import load_toml

        return load_toml(Path(app), make_token)
    source, _, name = (app, "", "") if app.endswith(".py") else app.rpartition(":")
    if not source:
        raise SetupError(f"{app} is not an app: give a .py or .toml file, or module:name.")
    module = _import(source)
    for candidate in [name] if name else ["bot", "agent"]:
        found = getattr(module, candidate, None)
        if isinstance(found, Agent | Bot):
            return found if isinstance(found, Bot) else Bot(found)
    raise SetupError(f"{source} defines no agent: add `{name or 'agent'} = Agent(...)` to it.")


def require_agent(bot: Bot, purpose: str) -> None:
    if bot.agent is NO_AGENT:
        lacks = "default agent" if bot.needs_model else "agent"
        raise SetupError(f"This app is a gateway, with no {lacks} to {purpose}. Try it with `sayso dev`.")


def pause_gc() -> Callable[[], None]:
    """Turn garbage collection off while a process starts, and return the function that turns it on again.

    Collecting during the imports takes a fifth of a start, and finds nothing.
    """

    def resume() -> None:
        gc.freeze()  # What has been loaded stays, so the collector need never walk it.
        gc.enable()

    gc.disable()
    return resume


def _import(source: str) -> ModuleType:
    path = Path(source)
    if source.endswith(".py") and not path.is_file():
        raise SetupError(f"There is no file {source}: check the path.")
    try:
        if not source.endswith(".py"):
            sys.path.insert(0, str(Path.cwd()))
            return importlib.import_module(source)
        return _import_file(path.resolve())
    except (Exception, SystemExit) as error:
        where = _last_line_of_the_app(error)
        raise SetupError(f"{source} could not be loaded{where}: {type(error).__name__}: {error}") from None


def _import_file(path: Path) -> ModuleType:
    # As Python does for a script, so that the app can import its neighbours.
    sys.path.insert(0, str(path.parent))
    name = path.stem if path.stem not in sys.modules else f"sayso_app_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Compiled from the source: a cached .pyc can miss an edit made within the same second.
    if b"\0" in (source := path.read_bytes()):  # As in UTF-16. Python's own message names only the NULs.
        raise SyntaxError("it is not in UTF-8: save it again in that encoding.")
    exec(compile(source, path, "exec"), module.__dict__)
    return module


def _last_line_of_the_app(error: BaseException) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    return f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
