"""Have a person sign in before a call uses their account, and wake the calls that have waited for that."""

from datetime import timedelta
from functools import partial

from sayso.core import labels
from sayso.core.approvals.requests import Policy
from sayso.core.calls.sign_in import account_holder
from sayso.core.calls.state import Call
from sayso.core.events import SignedIn, SignInAsked
from sayso.core.people import DIRECT, Person, Place
from sayso.runtime.journal import Journal
from sayso.runtime.oauth.accounts import Accounts, console_name, servers_of
from sayso.runtime.runtime import Runtime
from sayso.runtime.steps.invocation import Invocation, Refused
from sayso.store import threads
from sayso.store.catalogue import USED_TICKETS
from sayso.store.damage import skippable

WAIT = timedelta(days=7)
_WAIT_OF_TIMED_UNDO = timedelta(hours=1)
"""It is owed at a time, so its approvers soon hear that it has failed."""
_TICKET_KEPT = timedelta(minutes=15)
"""A call may have begun to wait just before the sign-in, and its thread may get its label some time later."""


async def require(invocation: Invocation, call: Call) -> None:
    """If a call uses a person's account, raise `Refused` if it has none, or `SignInRequired`."""
    if not (service := invocation.tool.sign_in):
        return None
    thread = invocation.journal.thread
    person = account_holder(thread, call)
    if person.is_trigger or person.is_program or thread.program:
        why = "a schedule, a webhook or a program has none"
    elif thread.place.is_fork:
        why = "a fork may use nobody's"  # Its requester did not ask for the copy, and cannot see it.
    elif not person.is_member:
        why = "only a verified member of the team can sign in"
    elif not console_name(person):
        why = "this channel has no verified address by which they could sign in"
    else:
        return await service.require(person)
    raise Refused("not_signed_in", f"It uses the requester's own {service.name} account, and {why}.")


async def ask(invocation: Invocation, call: Call, ticket: str, *, attempt: str = "") -> SignInAsked:
    """Return the event that makes a call wait for a sign-in, or raise `Refused`."""
    journal, runtime, service = invocation.journal, invocation.journal.runtime, invocation.tool.sign_in
    assert service is not None
    person, now = account_holder(journal.thread, call), runtime.now()
    accounts = Accounts(servers_of(runtime.bot)[service.name], runtime.store, runtime.public_url)
    place, key = await _private_place(journal, person), accounts.key_for(person)
    claim = partial(accounts.claim_link, key, f"{journal.thread.id} {call.id}", now)
    sends = await runtime.retry_store(claim)
    return SignInAsked(
        call=call.id,
        attempt=attempt,
        server=service.name,
        ticket=ticket,
        until=now + (_WAIT_OF_TIMED_UNDO if call.cause == "timed" else WAIT),
        place=place if sends else None,
        link=accounts.link(key) if sends else "",
    )


async def _private_place(journal: Journal, person: Person) -> Place:
    """Return where only this person reads, by preference in the thread's own channel."""
    thread = journal.thread
    for name in dict.fromkeys([thread.place.adapter, *journal.runtime.adapters]):
        for entry in dict.fromkeys(filter(None, [person.id, person.email])) if name != DIRECT else ():
            found = await journal.runtime.directory(name, thread).contacts(Policy(by=(entry,)), thread.place)
            if found:
                return found[0].place
    raise Refused("not_signed_in", "The requester must sign in, and no channel can send them the link.")


async def wake_signed_in(runtime: Runtime) -> None:
    """Let the calls go on whose people have signed in."""
    store = runtime.store
    if not runtime.resources.has_sign_in:
        return
    for ticket, used_at in (await USED_TICKETS.all(store, delete_damaged=True)).items():
        found = await store.labelled(labels.signing_in(ticket), limit=runtime.limits.concurrency)
        for thread_id, _ in found:
            with skippable(thread_id):
                thread = await threads.recent(store, thread_id)
                if thread.calls.signing_in(ticket):  # If the log has grown, the next sweep looks again.
                    await runtime.receive(thread_id, SignedIn(ticket=ticket), expect=thread.seq)
        if not found and used_at < (runtime.now() - _TICKET_KEPT).timestamp():
            await USED_TICKETS.at(ticket).delete(store)
