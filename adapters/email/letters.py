"""The wording of the mails that we send."""

import re

from sayso.adapters.email.account import Account
from sayso.adapters.email.composing import Button, Outgoing
from sayso.core.approvals.cards import Card
from sayso.core.approvals.requests import Question
from sayso.core.events import MessageReceived
from sayso.core.text import listed


def message_id(account: Account, token: str, suffix: str = "") -> str:
    return f"<{token}{suffix}@{account.address.rpartition('@')[2]}>"


def reply(account: Account, last: MessageReceived, text: str, *, markdown: bool, token: str) -> Outgoing:
    """Return an answer or a notice, as a reply to the thread's `last` mail."""
    subject = last.origin["subject"] or "Your message"
    return Outgoing(
        sender=account.address,
        recipient=last.author.id,
        subject=subject if re.match(r"re:", subject, re.IGNORECASE) else f"Re: {subject}",
        text=text,
        markdown=markdown,
        kind="answer",
        message_id=message_id(account, token),
        reply_to=account.tagged(token),
        in_reply_to=last.origin["message_id"],
        references=last.origin["references"].split(),
    )


def question(asked: Question) -> str:
    """Return a question as the text of an ordinary mail, for the person whose thread it is."""
    choices = "\n".join(f"- {choice}" for choice in asked.choices)
    return "\n\n".join(filter(None, [asked.context, asked.text, choices]))


def request(account: Account, card: Card, *, to: str, token: str) -> Outgoing:
    """Return the mail that asks an approver to decide a card."""
    action, asked, requester = card.request.action, card.request.question, card.requester
    subject = _subject(card, token)
    rows = [("Asked by", requester.label if requester.is_member else f"{requester.label} (an outsider)")]
    rows += [] if card.relayed else [("They wrote", card.quote)]
    rows += [(f"{name} wrote", text) for name, text in card.conversation]
    if action:
        rows += [("Action", f"{action.tool}: {action.summary}".removesuffix(": ")), *card.arguments]
    rows += [
        ("Sent to" if asked else "May decide", ", ".join(card.by)),
        ("Expires", f"{card.expires_at:%d %b %Y, %H:%M} UTC"),
    ]
    labels = [choice.label for choice in card.request.choices if not asked or choice.text]
    words = listed([f'"{label}"' for label in labels], "or")
    how = f"To decide, reply with {words} on a line of its own, or press a button."
    paragraphs = [asked.text, asked.context, "To answer, reply to this mail."] if asked else [card.tally, how]
    return Outgoing(
        sender=account.address,
        recipient=to,
        subject=subject,
        text="\n\n".join(filter(None, [card.title, card.explanation, *paragraphs])),
        markdown=False,
        kind="notice",
        rows=rows,
        buttons=[Button(label, account.tagged(token), f"Re: {subject}", label) for label in labels],
        message_id=message_id(account, token),
        reply_to=account.tagged(token),
        # A provider that replaces the Message-ID leaves this alone, and replies carry it back.
        references=[message_id(account, token)],
    )


def follow_up(account: Account, card: Card, text: str, *, to: str, token: str, topic: str) -> Outgoing:
    """Return a later mail to an approver. `token` is their request's, so a reply to this is a vote too."""
    return Outgoing(
        sender=account.address,
        recipient=to,
        subject=f"Re: {_subject(card, token)}",
        text=text,
        markdown=False,
        kind="answer",
        message_id=message_id(account, token, f".{topic}"),
        reply_to=account.tagged(token),
        in_reply_to=message_id(account, token),
    )


def _subject(card: Card, token: str) -> str:
    action = card.request.action
    return f"{card.asking}{f': {action.tool}' if action else ''} [{token}]"
