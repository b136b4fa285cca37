"""What a command does first: load the settings, set up logging, and open the store."""

import asyncio
import getpass
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from typing import TypeVar

from sayso.adapters.app.loading import default_bot
from sayso.adapters.app.settings import Settings, load_settings
from sayso.adapters.app.stores import STORE_VARIABLES, has_store, open_store, signer_of
from sayso.adapters.app.telemetry.logs import configure_logging
from sayso.core.text import printable, well_formed
from sayso.errors import SetupError
from sayso.models.scripted import DemoModel
from sayso.runtime.operations import Illegal
from sayso.runtime.redact import Redactor
from sayso.runtime.runtime import Runtime
from sayso.store.damage import Skipped, collecting_skipped
from sayso.store.sqlite import SqliteStore

T = TypeVar("T")


def redacted(text: str) -> str:
    return Redactor(os.environ)(text)


def command_line() -> str:
    """Say what an operator's command came through: the command line, and the system's account that ran it."""
    try:
        return f"cli:{well_formed(getpass.getuser())}"
    except (KeyError, OSError):  # As in a container that runs under a bare number.
        return "cli"


def configure() -> Settings:
    settings = load_settings()
    configure_logging(settings)
    return settings


def require_store(settings: Settings) -> None:
    """Refuse to go on without a store, for a command whose success on an empty one would mislead."""
    if not has_store(settings):
        raise SetupError(f"There is no store in {settings.data}: set the bot's {STORE_VARIABLES}.")


def run_on_store(
    work: Callable[[Runtime], Awaitable[T]], settings: Settings | None = None, *, creating: bool = False
) -> T:
    """Run `work` on a runtime that has only the store. A running bot picks up whatever it writes."""
    settings = settings or configure()

    async def opened() -> T:
        async with AsyncExitStack() as stack:
            if creating or has_store(settings):
                store = await stack.enter_async_context(open_store(settings))
            else:  # Looking must not leave an empty store behind in whatever folder this is.
                store = await SqliteStore.open(None)
                stack.push_async_callback(store.close)
            runtime = Runtime(
                bot=default_bot(),
                model_for=lambda agent: DemoModel(),
                store=store,
                limits=settings,
                approvers=settings.approvers,
                admin_votes=settings.admin_votes,
                redact=Redactor(os.environ),
                signer=signer_of(settings),
            )
            return await work(runtime)

    try:
        return asyncio.run(opened())
    except (KeyError, IndexError):
        raise
    except (LookupError, Illegal) as error:
        raise SetupError(printable(str(error))) from None
    except UnicodeEncodeError as error:
        raise SetupError(f"{error.object[:80]!a} is not valid UTF-8: type it again.") from None


@contextmanager
def failing_if_partial() -> Iterator[None]:
    """Let a command skip threads that cannot be read, then list them and fail at its end."""
    with collecting_skipped() as skipped:
        try:
            yield
        except SetupError as error:
            if skipped:
                raise SetupError(f"{error} {describe_skipped(skipped)}") from None
            raise
    if skipped:
        raise SetupError(f"The result is not complete. {describe_skipped(skipped)}")


def describe_skipped(skipped: Skipped) -> str:
    lines = (printable(f"  {name}: {error}".replace("\n", " ")) for name, error in sorted(skipped.items()))
    return "\n".join(["These could not be read, and were skipped:", *lines])
