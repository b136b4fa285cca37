"""Check the mail account. No mail is sent or read."""

from collections.abc import Awaitable, Callable, Iterator

from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor.app import LoadedApp
from sayso.adapters.cli.doctor.findings import Finding, Findings, failed, ok, skipped, warning
from sayso.adapters.email.account import Account, is_listed
from sayso.adapters.email.errors import LoginRefused, ServerError
from sayso.adapters.email.imap import check_mailbox
from sayso.adapters.email.smtp import Sender
from sayso.errors import SetupError


async def email(app: LoadedApp, settings: Settings) -> Findings:
    if not settings.uses_email:
        return
    account = Account.of(settings, listening=True)
    yield _writers(account)
    yield _plus_addressing(account)
    for finding in (*_ineffective_settings(app, account), *_relays(app, account)):
        yield finding
    if account.tokens:
        yield await _attempt(account.tokens.token, "The OAuth server gives an access token.")


async def email_sending(app: LoadedApp, settings: Settings) -> Findings:
    if account := _account(settings):
        server = account.smtp
        how = f"accepts the login of {server.username}" if server.username else "answers, with no login"
        check = Sender(server, tokens=account.tokens).check
        yield await _log_in(account, check, f"The SMTP server {server} {how}.")


async def email_reading(app: LoadedApp, settings: Settings) -> Findings:
    account = _account(settings)
    if account and (server := account.imap):
        opened = f"The IMAP server {server} lets {server.username} open {server.folder}."
        yield await _log_in(account, lambda: check_mailbox(server, tokens=account.tokens), opened)
    if account and settings.email_inbound_token:
        yield ok("POST /email/inbound is on. Only a mail from your provider can show that it gets there.")


def _account(settings: Settings) -> Account | None:
    """Return the account, or None if its settings are wrong, which the `email` check reports."""
    try:
        return Account.of(settings, listening=False)
    except SetupError:
        return None


async def _log_in(account: Account, log_in: Callable[[], Awaitable[None]], success: str) -> Finding:
    if not account.tokens:
        return await _attempt(log_in, success)
    try:
        await account.tokens.token()
    except ServerError:
        return skipped("The login can be tried once the OAuth server gives a token.")
    return await _attempt(log_in, success, if_refused=" The token's scope must give access to that mailbox.")


async def _attempt(action: Callable[[], Awaitable[object]], success: str, *, if_refused: str = "") -> Finding:
    try:
        await action()
    except ServerError as error:
        return failed(f"{error}{if_refused if isinstance(error, LoginRefused) else ''}")
    return ok(success)


def _writers(account: Account) -> Finding:
    settings = account.settings
    entries = settings.email_allow + (settings.email_members if account.can_take_votes else ())
    if not entries:
        return warning(f"Nobody may write to {account.address}, except to answer a request: set EMAIL_ALLOW.")
    who = "Anyone" if "*" in entries else ", ".join(dict.fromkeys(entries))
    return ok(f"{who} may write to {account.address}.")


def _plus_addressing(account: Account) -> Finding:
    if not account.settings.email_plus_addressing:
        return ok("Plus-addressing is off, so replies are matched by their headers.")
    return skipped(
        f"Only a mail can test plus-addressing. Write to {account.tagged('test')}, "
        "and set EMAIL_PLUS_ADDRESSING=false if it does not arrive. `--live ADDRESS` tests it too."
    )


def _relays(app: LoadedApp, account: Account) -> Iterator[Finding]:
    """Give advice on mailing lists, contact forms and help desks, which no check can detect."""
    settings = account.settings
    relays = settings.email_relays
    if not relays and settings.email_members and account.can_take_votes:
        yield skipped(
            f"A contact form or a help desk that sends from {', '.join(settings.email_members)} can pass for "
            "a member. If you have one, put its address in EMAIL_RELAYS."
        )
    if not relays and settings.email_behind_list:
        yield skipped("If the list is at a domain that is not yours, put its address in EMAIL_RELAYS.")
    if (relays or settings.email_behind_list) and not settings.email_allow:
        yield warning(
            "Mail through a list, a form or a help desk is an outsider's, even if a member wrote it, "
            "so it is ignored: put its authors in EMAIL_ALLOW."
        )
    named = [name for tool in app.every_tool if tool.approval for name in tool.approval.named]
    people = [*settings.email_members, *settings.approvers, *settings.email_draft_approvers, *named]
    if covered := [name for name in dict.fromkeys(people) if is_listed(name, relays)]:
        yield warning(
            f"EMAIL_RELAYS covers {', '.join(covered)}, whose mail is thus never a member's or a vote: "
            "list only the addresses that pass mail on."
        )


def _ineffective_settings(app: LoadedApp, account: Account) -> Iterator[Finding]:
    """Warn of settings that are valid, but will not do what they seem to."""
    settings = account.settings
    if not account.can_take_votes:
        yield warning(
            "With EMAIL_AUTH=off nobody is a member, and no approver can vote by email: set it to dkim."
        )
    if settings.email_draft_post_to and not settings.email_draft_approvers:
        yield warning("EMAIL_DRAFT_POST_TO alone holds no drafts: set EMAIL_DRAFT_APPROVERS too.")
    unowned = [tool.name for tool in app.every_tool if tool.approval and not tool.approval.by]
    if unowned and not settings.approvers:
        yield warning(
            f"Whoever asks by email cannot approve {', '.join(unowned)} for themselves: set SAYSO_APPROVERS."
        )
