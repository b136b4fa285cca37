"""Mail a request, wait for the reply, and say whether it would count as a vote."""

import secrets
from contextlib import AsyncExitStack
from functools import partial

from sayso.adapters.app.channels import email
from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor.findings import Finding, Findings, failed, ok, warning
from sayso.adapters.cli.doctor.live.probe import Probe, open_probe, until
from sayso.adapters.email.account import NAME, Account
from sayso.adapters.email.errors import Postponed, ServerError
from sayso.adapters.email.imap import check_mailbox
from sayso.core.events import HumanResponse, StepFailed
from sayso.core.people import Place
from sayso.errors import SetupError
from sayso.store.catalogue import EMAIL_CURSORS, EMAIL_UNVERIFIED


async def check(address: str, settings: Settings, *, seconds: float) -> Findings:
    account = Account.of(settings, listening=True)
    async with AsyncExitStack() as stack:
        probe = await stack.enter_async_context(
            open_probe(settings, by=address, seconds=seconds, refusal=Postponed)
        )
        over_http = bool(settings.email_inbound_token)
        await stack.enter_async_context(probe.connected(email, settings, on_port=over_http))
        await _start_reading(probe, account)
        yield probe.way_in
        await probe.send(Place(adapter=NAME, channel=address, thread=secrets.token_hex(16)))
        yield ok(f'A request is mailed to {address}. Reply "Approve" to it within {seconds:g} s.')

        reply = await probe.answer()
        if isinstance(reply, StepFailed):
            yield failed(f"{reply.message.rstrip('.')}. Check the address.")
        elif reply is None:
            yield failed(f"No reply came in {seconds:g} s. {_why_no_reply(account, address)}")
        else:
            yield ok("The reply came, and is matched to its request.")
            yield await _authenticity(probe, reply, address)
            yield _decision(reply)


async def _start_reading(probe: Probe, account: Account) -> None:
    """Start the mailbox's reader. It begins at the end, so it must be there before the reply is."""
    if account.imap and not probe.beside_a_bot:
        try:
            await check_mailbox(account.imap, tokens=account.tokens)
        except ServerError as error:
            raise SetupError(str(error)) from None
        await until(partial(EMAIL_CURSORS.at(account.address).get, probe.runtime.store))


def _why_no_reply(account: Account, address: str) -> str:
    remedies = [f"Look in the spam folders at both ends, and reply from {address} itself."]
    if account.settings.email_plus_addressing:
        remedies.append("If the reply bounced, set EMAIL_PLUS_ADDRESSING=false.")
    if account.settings.email_inbound_token:
        remedies.append("Check that your provider posts the raw mail to /email/inbound.")
    return " ".join(remedies)


async def _authenticity(probe: Probe, reply: HumanResponse, address: str) -> Finding:
    if reply.author.email:
        return ok(f"It is authentic, so {address} can approve by email.")
    why = await EMAIL_UNVERIFIED.at(probe.thread.id, address).get(probe.runtime.store)
    return failed(f"It is not authentic, so it would be no vote: {why}.")


def _decision(reply: HumanResponse) -> Finding:
    if reply.decision == "unclear":
        return warning('It is no plain yes or no: write only "Approve" above your signature.')
    return ok(f'It reads as "{reply.decision}".')
