"""Check the Twilio account, and the rules that name a phone number. No text is sent or read."""

from collections.abc import Iterator

from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor.app import LoadedApp
from sayso.adapters.cli.doctor.findings import Finding, Findings, failed, ok, warning
from sayso.adapters.cli.doctor.policies import named_approvers
from sayso.adapters.sms.account import Account
from sayso.adapters.sms.api import Number, Twilio
from sayso.core.addresses import is_phone
from sayso.core.approvals.rules import could_count_twice
from sayso.core.text import listed
from sayso.tools.approval import Approval, approver_list


async def sms(app: LoadedApp, settings: Settings) -> Findings:
    for finding in _rules(app, settings):
        yield finding
    if not settings.uses_sms:
        return
    account = Account.of(settings)
    who = "Anyone" if "*" in settings.sms_allow else ", ".join(settings.sms_allow)
    if who:
        yield ok(f"{who} may text {account.number}, as an outsider.")
    else:
        yield ok(f"{account.number} takes only votes. To let people talk to the bot, set SMS_ALLOW.")
    async with Twilio(account) as twilio:
        number = await twilio.own_number()
    if number is None:
        yield failed(f"The Twilio account has no number {account.number}: correct SMS_NUMBER.")
    elif not number.capabilities.get("sms", True):
        yield failed(f"{account.number} cannot send texts: get a number that can.")
    else:
        yield ok(f"Twilio accepts the login, and the account has {account.number}.")
        yield _webhook(account, number)


def _webhook(account: Account, number: Number) -> Finding:
    late = "texts and failures are read up to a minute late"
    if not account.settings.public_url:
        return warning(f"Twilio cannot call the bot, so {late}: set SAYSO_PUBLIC_URL.")
    url = (number.sms_url or "").partition("#")[0].partition("?")[0]
    if url != account.webhook_url or number.sms_method == "GET":
        return warning(
            f"Unless a Messaging Service posts them, {late}: in Twilio, set the number's "
            f'"A message comes in" to POST {account.webhook_url}.'
        )
    return ok(f"Twilio posts texts to {account.webhook_url}.")


def _rules(app: LoadedApp, settings: Settings) -> Iterator[Finding]:
    for tool in app.every_tool:
        for stage in tool.approval.stages if tool.approval else ():
            assert tool.approval is not None
            yield from _stage(tool.name, stage, settings, is_staged=bool(tool.approval.then))
    others = {"EMAIL_DRAFT_APPROVERS": settings.email_draft_approvers}
    for agent in app.bot.agents.values():
        others[f"{agent.name}'s escalate_to"] = approver_list(agent.escalate_to)
        others[f"{agent.name}'s may_ask"] = approver_list(agent.may_ask)
    for where, names in others.items():
        if phones := list(filter(is_phone, names)):
            yield failed(
                f"{where} names {listed(phones)}, but a phone number votes only under Approval(sms=True): "
                "name someone else."
            )
    if settings.approvers and all(map(is_phone, settings.approvers)):
        yield warning(
            "SAYSO_APPROVERS has only phone numbers, so nobody decides a request that has no rule with "
            "sms=True, such as an outsider's: add someone else."
        )


def _stage(tool: str, stage: Approval, settings: Settings, *, is_staged: bool) -> Iterator[Finding]:
    names = named_approvers(stage, settings)
    if not (phones := listed(list(filter(is_phone, names)))):
        if stage.sms and not callable(stage.by):
            yield warning(f"{tool} has sms=True, but names no phone number: add one to `by`.")
    elif not stage.sms:
        yield warning(f"{phones} in SAYSO_APPROVERS cannot decide {tool}: give its Approval sms=True.")
    elif is_staged:
        yield warning(
            f"{phones} cannot vote whenever {tool} asks more than one stage: name someone else too."
        )
    elif could_count_twice(stage.policy(tuple(names))):
        yield failed(
            f"{phones} cannot vote on {tool}, whose quorum could count one person twice: "
            "name only numbers, or none."
        )
