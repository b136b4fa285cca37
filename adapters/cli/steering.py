"""`sayso threads reply`, `pause`, `resume`, `cancel` and `fork`. Each leaves an event for the bot."""

from typing import Annotated

import typer

from sayso.adapters.cli.operating import operate
from sayso.adapters.cli.options import AsJson, ThreadId
from sayso.adapters.cli.printing import print_json
from sayso.core.text import well_formed
from sayso.errors import SetupError
from sayso.runtime import operations
from sayso.runtime.direct import ADMIN


def reply(thread_id: ThreadId, text: Annotated[str, typer.Argument(help="What to tell the agent.")]) -> None:
    """Write to the agent as the administrator. It answers in the thread's own channel."""
    if not text.strip():
        raise SetupError("The message is empty: give some text.")
    operate(lambda runtime: operations.tell(runtime, thread_id, ADMIN, well_formed(text)))
    print("The message is in the log.")


def pause(thread_id: ThreadId, reason: Annotated[str, typer.Option(help="Why, for the log.")] = "") -> None:
    """Start no further model call or tool until the thread is resumed."""
    operate(lambda runtime: operations.pause(runtime, thread_id, ADMIN, well_formed(reason)))
    print("Paused. An action in flight will still finish.")


def resume(thread_id: ThreadId) -> None:
    """Let a paused thread go on."""
    operate(lambda runtime: operations.resume(runtime, thread_id, ADMIN))
    print("Resumed.")


def cancel(thread_id: ThreadId) -> None:
    """Stop the run, and withdraw its requests."""
    operate(lambda runtime: operations.cancel(runtime, thread_id, ADMIN))
    print("The stop is in the log. An action in flight will still finish.")


def fork(
    thread_id: ThreadId,
    at: Annotated[int | None, typer.Option(min=1, help="Copy only up to this event.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a copy that is paused and detached from its channel, and print its id."""
    copy = operate(lambda runtime: operations.fork(runtime, thread_id, ADMIN, at=at))
    if as_json:
        print_json({"id": copy})
    else:
        print(copy)
