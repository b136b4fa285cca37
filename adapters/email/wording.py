"""The wording of the mails that we send."""

from collections.abc import Sequence
from dataclasses import replace

from markupsafe import Markup

from sayso.adapters.email.account import Account
from sayso.adapters.email.composing import Button, Outgoing, render
from sayso.adapters.http.console.urls import link_to_request
from sayso.core.approvals.cards import Card, titled
from sayso.core.approvals.layout import Field, as_lines, cut, defanged
from sayso.core.approvals.requests import Question
from sayso.core.delivery import notices
from sayso.core.events import MessageReceived
from sayso.core.text import listed, spell_duration

_NOT_UNDERSTOOD = "I could not read that as a decision, so nothing has changed."
_HOW_FOR_BATCH = (
    'To decide, reply with "Approve all" or "Reject all" on a line of its own. '
    'To leave rows out, give their numbers, as in "Approve except 1, 2".'
)
_USE_A_BUTTON = (
    "If you did, a signature or a banner may have been in the way. "
    "Press a button instead, and send the mail that it opens as it is."
)
END_OF_REPLY = "Nothing below this line is read."
"""Ends a prepared reply. Mails that are out there have it, so it must go on being recognised."""
_NAME_CHARS = 160
"""A subject is cut at 250 characters, and its token comes last."""


def message_id(account: Account, token: str, suffix: str = "") -> str:
    return f"<{token}{suffix}@{account.address.rpartition('@')[2]}>"


def reply(account: Account, last: MessageReceived, text: str, *, markdown: bool, token: str) -> Outgoing:
    """Return an answer or a notice, as a reply to the thread's `last` mail."""
    subject = last.origin["subject"] or "Your message"
    subject = subject if subject.lower().startswith("re:") else f"Re: {subject}"
    return replace(
        notice(account, subject, text, to=last.author.id, token=token),
        markdown=markdown,
        reply_to=account.tagged(token),
        in_reply_to=last.origin["message_id"],
        references=last.origin["references"].split(),
    )


def notice(account: Account, subject: str, text: str, *, to: str, token: str) -> Outgoing:
    """Return a mail for one person that replies to nothing."""
    return Outgoing(
        sender=account.address,
        recipient=to,
        subject=subject,
        text=text,
        markdown=False,
        kind="answer",
        message_id=message_id(account, token),
    )


def question(asked: Question) -> str:
    """Return a question as the text of an ordinary mail, for the person whose thread it is."""
    choices = "\n".join(f"- {choice}" for choice in asked.choices)
    return _joined(asked.context, asked.text, choices)


def request(account: Account, card: Card, *, to: str, token: str) -> Outgoing:
    """Return the mail that asks an approver to decide a card. It holds all of it, with nothing folded."""
    quoted = listed([f'"{label}"' for label in _choices(card)], "or")
    how = f"reply with {quoted} on a line of its own, or press a button."
    if card.request.kind == "handover":
        verb, closing = "reply", [_where_to_reply(account, card), f"To take it or hand it back, {how}"]
    elif card.request.question:
        verb, closing = "answer", [card.tally, "To answer, reply to this mail."]
    else:
        verb, closing = "decide", [card.tally, _HOW_FOR_BATCH if card.rows else f"To decide, {how}"]
    small_print = f"{', '.join(card.by)} may {verb}, until {card.expires_at:%d %b %Y, %H:%M} UTC."
    text, html = _laid_out(card, closing, small_print)
    return replace(
        notice(account, _subject(card, token), text, to=to, token=token),
        html=html,
        kind="notice",
        buttons=_buttons(account, card, token),
        reply_to=account.tagged(token),
        # A provider that replaces the Message-ID leaves this alone, and replies carry it back.
        references=[message_id(account, token)],
    )


def _where_to_reply(account: Account, card: Card) -> str:
    request, link = card.request, link_to_request(account.settings, card.request.id)
    where = f"at {link}" if link else f"with: sayso requests reply {request.id}.{request.revision}"
    return f"A reply to this mail never reaches the customer. Write to them {where}"


def _choices(card: Card) -> dict[str, str]:
    """Return the label of each of a card's buttons, with the words that it writes."""
    if card.rows:
        return {"Approve all": "Approve all", "Leave some out": "Approve except ", "Reject all": "Reject all"}
    request = card.request
    return {choice.label: choice.label for choice in request.choices if not request.question or choice.text}


def _buttons(account: Account, card: Card, token: str) -> list[Button]:
    to, choices = account.tagged(token), _choices(card).items()
    if card.request.question:
        return [Button(label, to, f"Re: {_subject(card, token)}", words) for label, words in choices]
    return [_prepared(label, words, to, card, token) for label, words in choices]


def _prepared(label: str, words: str, to: str, card: Card, token: str) -> Button:
    """Return a button whose mail has the decision in its subject, where no footer can reach it."""
    subject, is_main = f"{_prepared_subject(words, card)} [{token}]", label in ("Approve", "Approve all")
    return Button(label, to, subject, f"{words}\r\n\r\n{END_OF_REPLY}", is_main)


def _prepared_subject(words: str, card: Card) -> str:
    return f"{words.strip()}: {_name(card)}"


def prepared_subjects(card: Card) -> dict[str, str]:
    """Return the subject of each prepared reply to a card, less its token, with the words that it writes."""
    offered = [] if card.request.question else [*_choices(card).values(), "Undo"]
    return {_prepared_subject(words, card): words.strip() for words in offered}


def receipt(account: Account, card: Card, last: MessageReceived, *, token: str, is_last: bool) -> Outgoing:
    """Return the mail that tells a member of an action that ran unasked, and lets them undo it."""
    how, buttons = _undo_offer(account, card, token)
    more = "If more actions like this follow, they will get no mail of their own." if is_last else ""
    text, html = _laid_out(card, [how], more)
    return replace(reply(account, last, text, markdown=False, token=token), html=html, buttons=buttons)


def follow_up(account: Account, card: Card, text: str, *, to: str, token: str, topic: str) -> Outgoing:
    """Return a later mail to an approver. `token` is their request's, so a reply to this is a vote too."""
    asks_again = text == notices.not_understood(card.request).text
    if asks_again and card.rows:
        text = f"{_NOT_UNDERSTOOD} {_HOW_FOR_BATCH} Write nothing else, not even in the quoted mail."
    if card.request.kind == "handover":
        text = text if card.verdict else _joined(text, _where_to_reply(account, card))
    elif asks_again:
        text = _joined(text, _USE_A_BUTTON)
    return replace(
        notice(account, f"Re: {_subject(card, token)}", text, to=to, token=token),
        buttons=_buttons(account, card, token) if asks_again else (),
        message_id=message_id(account, token, f".{topic}"),
        reply_to=account.tagged(token),
        in_reply_to=message_id(account, token),
    )


def outcome(account: Account, card: Card, *, to: str, token: str, topic: str) -> Outgoing:
    """Return the mail that tells an approver what has become of a card."""
    how, buttons = _undo_offer(account, card, token)
    heading, notes = card.headline if card.turned_out else "", card.notes if card.rows else []
    paragraphs = list(filter(None, [card.outcome, "\n".join(notes), how]))
    mail = follow_up(account, card, _joined(heading, *paragraphs), to=to, token=token, topic=topic)
    return replace(
        mail, html=render("outcome", heading=card.headline, paragraphs=paragraphs), buttons=buttons
    )


def _undo_offer(account: Account, card: Card, token: str) -> tuple[str, list[Button]]:
    """Say how to undo a card's action. A mail cannot be redrawn, so it does while that is yet to run too."""
    if not any(row.may_undo or _will_be_undoable(row) for row in card.rows or (card,)):
        return "", []
    action = card.request.action
    after = action and action.undo_after
    timer = f"It will be undone after {spell_duration(after)}. " if after and not card.undo_due else ""
    early = " early" if after else ""
    if card.rows:
        label, body = "Undo some rows", "Undo "
        how = f'{timer}To undo rows{early}, reply with "Undo all", or with their numbers, as in "Undo 1, 2".'
    else:
        label, body = "Undo now" if card.undo_due else "Undo", "Undo"
        how = f'{timer}To undo it{early}, reply with "Undo".'
    return how, [_prepared(label, body, account.tagged(token), card, token)]


def _will_be_undoable(row: Card) -> bool:
    is_due = row.verdict == "Approved" and row.tone in ("under_way", "waiting")
    return bool(row.request.action and row.request.action.undoable and is_due)


def _laid_out(card: Card, closing: Sequence[str], small_print: str) -> tuple[str, Markup]:
    """Return a card as text and as HTML: what would happen, why it needs a person, and who asked."""
    asked, requester = card.request.question, card.requester
    name = (
        requester.label if requester.is_member or requester.is_trigger else f"{requester.label} (an outsider)"
    )
    said = [("", card.quote)] if card.quote and not card.relayed else []
    said = [] if card.verdict else [*said, *card.conversation]
    origin = "" if card.verdict else card.origin.format(name)
    lead = [asked.text, asked.context] if asked else [card.outcome]
    why = [card.explanation, *card.notes]
    edits = (
        Field(f"Change to {label}", fields=(Field("Was", old), Field("Now", new)))
        for label, old, new in card.changes
    )
    quotes = (line for who, words in said for line in _quoted(who, words))
    text = _joined(
        _lines(card.heading, card.caption),
        *lead,
        _lines(*as_lines([*edits, *card.fields])),
        _lines(*why),
        _lines(origin, *quotes, *_quoted("", card.quote_note)),
        _lines(*closing, small_print),
    )
    parts = {"lead": lead, "why": why, "origin": origin, "said": said, "closing": closing}
    return text, render("card", card=card, small_print=small_print, defanged=defanged, **parts)


def _quoted(who: str, words: str) -> list[str]:
    """Return someone's words with a bar before each line, so that none can pass for our own."""
    return [f"  | {line}" for line in (f"{who}: {words}" if who else words).splitlines()]


def _lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))


def _joined(*paragraphs: str) -> str:
    return "\n\n".join(filter(None, paragraphs))


def _name(card: Card) -> str:
    """Return what a card is about. It never changes, since mail clients group mails by their subject."""
    action = card.request.action
    if action is None:
        return ""
    return cut(
        card.as_asked().subject if action.title or card.rows or card.request.failed else action.tool,
        _NAME_CHARS,
    )


def _subject(card: Card, token: str) -> str:
    return f"{titled(card.asking, _name(card))} [{token}]"
