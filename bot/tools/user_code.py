"""Call an app's own function (a tool, a hook or a callback), sync or async, with the values that it asks for.

The worker must survive whatever that function does, so it cannot block the event loop or exit the process.
"""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import AsyncIterable, Callable, Collection, Coroutine, Iterator, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any

from sayso.tools.context import Context, LazyFiles
from sayso.tools.results import ResultReader

_in_users_code = contextvars.ContextVar("in_users_code", default=False)


def _layers(function: Callable[..., Any]) -> Iterator[Callable[..., Any]]:
    """Yield the function, and each function that it wraps as a decorator or a partial."""
    yield (function := inspect.unwrap(function, stop=lambda layer: isinstance(layer, partial)))
    if isinstance(function, partial):
        yield from _layers(function.func)


def innermost(function: Callable[..., Any]) -> Callable[..., Any]:
    *_, last = _layers(function)
    return last


def bound_keywords(function: Callable[..., Any]) -> dict[str, Any]:
    """Return the keywords that partials have bound, which Python would let a caller override."""
    partials = [layer for layer in _layers(function) if isinstance(layer, partial)]
    return {name: value for layer in reversed(partials) for name, value in layer.keywords.items()}


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Return a function's signature. `inspect` overlooks a partial that `update_wrapper` has named."""
    layer = next(_layers(function))
    if isinstance(layer, partial) and not hasattr(function, "__signature__"):
        function = partial(layer.func, *layer.args, **layer.keywords)
    return inspect.signature(function)


def check_parameters(function: Callable[..., Any], available: Collection[str], *, role: str) -> None:
    """Raise TypeError if a function requires a parameter that is not among those available."""
    for name, parameter in signature_of(function).parameters.items():
        optional = parameter.default is not parameter.empty or parameter.kind is parameter.VAR_KEYWORD
        if name not in available and not optional:
            raise TypeError(f"{role} takes `{name}`, but can only be given: {', '.join(available)}.")


async def call(
    function: Callable[..., Any], values: Mapping[str, Any], reader: ResultReader | None = None
) -> Any:
    """Call a function and await its result. With a `reader`, return what that makes of the result."""
    parameters, fixed = signature_of(function).parameters, bound_keywords(function)
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    wanted = {k: value for k, value in values.items() if (takes_all or k in parameters) and k not in fixed}

    def work() -> Any:
        result = function(**wanted)
        # In the function's own thread, to which a database cursor may be tied.
        return reader.read(result) if reader and not _is_async(result) else result

    loop = asyncio.get_running_loop()
    if not isinstance(factory := loop.get_task_factory(), _ExitGuard):
        loop.set_task_factory(_ExitGuard(factory))
    entered = _in_users_code.set(True)
    try:
        if inspect.iscoroutinefunction(function):
            await _load_files(wanted)
            result = function(**wanted)
        elif _is_async(result := await _in_thread(work)):
            await _load_files(wanted)
        while inspect.isawaitable(result) or isinstance(result, Future):
            waited = result
            result = await (asyncio.wrap_future(waited) if isinstance(waited, Future) else waited)
            if result is waited:  # As the records of some async database libraries do.
                break
        return await reader.read_in_loop(result) if reader else result
    except (SystemExit, asyncio.CancelledError) as error:
        task = asyncio.current_task()
        if task and task.cancelling():
            raise
        raise RuntimeError(f"The function raised {error!r}.") from error  # Its own, and not meant for us.
    finally:
        _in_users_code.set(entered.old_value is True)


def _is_async(result: Any) -> bool:
    return inspect.isawaitable(result) or isinstance(result, Future | AsyncIterable)


async def _load_files(values: Mapping[str, Any]) -> None:
    """Load `ctx.files` for code that runs on the event loop, where reading an attribute cannot wait."""
    for value in values.values():
        if isinstance(value, Context) and isinstance(value.files, LazyFiles):
            await value.files.load_all()


def _in_thread(work: Callable[[], Any]) -> asyncio.Future[Any]:
    """Run work in its own daemon thread. In a pool, a hung tool would starve others and block shutdown."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except (SystemExit, StopIteration) as error:  # asyncio would take these for its own signals.
            future.set_exception(RuntimeError(f"The function raised {error!r}."))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return asyncio.wrap_future(future)


class _ExitGuard:
    """A task factory that makes `sys.exit` an ordinary error in each task that a user's function starts.

    asyncio stops the whole loop when any task raises SystemExit, whether or not that task is awaited.
    """

    def __init__(self, factory: Callable[..., Any] | None) -> None:
        self._factory = factory or (lambda loop, work, **options: asyncio.Task(work, loop=loop, **options))

    def __call__(self, loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> Any:
        if not (_in_users_code.get() and isinstance(work, Coroutine)):
            return self._factory(loop, work, **options)
        task = self._factory(loop, _without_exit(work), **options)
        task.add_done_callback(lambda _: work.close())  # It never starts if the task is cancelled first.
        return task


async def _without_exit(work: Coroutine[Any, Any, Any]) -> Any:
    try:
        return await work
    except SystemExit as error:
        raise RuntimeError(f"A task raised {error!r}.") from error
