"""Turn a real thread into a case."""

from typing import Any

from sayso.adapters.cli.evaluation.cases import Case, Expected
from sayso.adapters.cli.evaluation.trace import Made, trace
from sayso.agent import BUILT_IN
from sayso.core.approvals.requests import same_json
from sayso.core.events import Admitted
from sayso.errors import SetupError
from sayso.store.protocol import Store
from sayso.tools.secrecy import is_reference


async def case_from(store: Store, thread_id: str) -> Case:
    found = await trace(store, thread_id)
    if not found.threads[0].seq:
        raise SetupError(f"There is no thread {thread_id}: take an id from `sayso threads list`.")
    admissions = (event for event in await store.read(thread_id) if isinstance(event, Admitted))
    message = found.message
    admitted = message and next((event for event in admissions if event.of == message.seq), None)
    if not (message and message.text and admitted):
        raise SetupError(f"The agent has read no person's message in {thread_id}: choose another thread.")
    in_own_words = {*BUILT_IN, *(child.agent for child in found.threads[1:])}
    return Case(
        name=thread_id,
        message=message.text,
        agent=admitted.agent or None,
        outsider=not admitted.person.is_member,
        calls=[_only_named(made) if made.tool in in_own_words else _whole(made) for made in found.calls],
    )


def _only_named(made: Made) -> Expected:
    """No model words a task or a question the same way twice, and these tools really run."""
    return Expected(tool=made.tool, arguments={"to": made.written["to"]} if "to" in made.written else {})


def _chosen(received: Any, written: Any) -> Any:
    """The values that the tool received, without the defaults, which may be generated afresh each time."""
    if isinstance(received, list) and isinstance(written, list) and len(received) == len(written):
        return list(map(_chosen, received, written))
    if not (isinstance(received, dict) and isinstance(written, dict)):
        return received
    aliased = [value for key, value in written.items() if key not in received]
    return {
        key: _chosen(value, written.get(key))
        for key, value in received.items()
        if key in written or any(same_json(value, other) for other in aliased)
    }


def _whole(made: Made) -> Expected:
    chosen = _chosen(made.arguments, made.written)
    arguments = {name: value for name, value in chosen.items() if not is_reference(value)}
    if made.request or made.outcome is None:
        return Expected(tool=made.tool, arguments=arguments, request=bool(made.request))
    status, text = made.outcome.status, made.outcome.text
    result, error = (text, None) if status == "ok" else (None, text or status)
    return Expected(tool=made.tool, arguments=arguments, request=False, result=result, error=error)
