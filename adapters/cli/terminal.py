"""The terminal as a channel, for `sayso chat`."""

import json
import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from rich.console import Console, Group
from rich.markdown import Markdown
from rich.panel import Panel
from rich.text import Text

from sayso.channels.host import Host
from sayso.channels.protocol import Author, ChatAdapter, DetailedPost, Directory, Post, Visibility
from sayso.core.approvals.cards import Card
from sayso.core.approvals.layout import origin_line
from sayso.core.approvals.requests import Policy, RequestKey
from sayso.core.delivery.routing import Contact
from sayso.core.events import HumanResponse, Inbound, MessageReceived
from sayso.core.people import Person, Place
from sayso.core.text import is_stop, printable

_TYPED = {"edit": 'edit: {"name": value}', "reply": "reply: your words"}
_SHORTHAND = {"y": "approve", "yes": "approve", "n": "reject", "no": "reject"}


class Terminal(ChatAdapter, Directory):
    """One conversation with one person. They could call the tools by hand, so they act as every approver."""

    name = "terminal"
    uses_bare_ids = wants_details = classifies_errors = True

    def __init__(self, console: Console, host: Host, user: str) -> None:
        self._console, self._host, self._user = console, host, Person(id=user, is_member=True)
        self.place = Place(adapter=self.name, channel="chat", thread=secrets.token_hex(4))
        self._undoable: dict[RequestKey, Card] = {}
        """The cards that offer Undo, the latest last."""

    async def take(self, line: str) -> None:
        """Store a typed line. A label decides the oldest open card, and any line answers a question."""
        threads = await self._host.view_with_children(self.place.id)
        card = next((card for thread in threads for card in thread.open_cards), None)
        response = _response(card, line) if card and not is_stop(line) else None
        if response is None and self._undoable and line.lower().rstrip(".!") in ("undo", "undo now"):
            response = next(reversed(self._undoable.values())), {"decision": "undo"}
        if response is None:
            message = MessageReceived(
                author=self._user,
                text=line,
                intent="stop" if is_stop(line) else "ask",
                timezone=f"{self._host.now().astimezone():%z}",
            )
            await self._host.receive(self.place.id, message)
            return
        card, content = response
        voter, policy, (request, revision) = self._user, card.request.policy, card.request.key
        if not card.verdict and (policy.quorum > 1 or policy.stage or not policy.allow_requester):
            number = len(card.request.earlier) + len(card.approvers) + 1
            voter = Person(id=f"{voter.id} as approver {number}", is_member=True)
        vote = HumanResponse(author=voter, request=request, revision=revision, reply_to=self.place, **content)
        await self._host.receive(card.thread_id, vote)

    async def identify(self, event: Inbound, approvers: Sequence[str]) -> Author:
        return Author(event.author, tuple(approvers), may_self_approve=True)

    async def audience(self, place: Place, message: MessageReceived) -> Visibility:
        return Visibility(venue=f"{self.name}:{message.author.id}")

    async def contacts(self, policy: Policy, place: Place) -> Sequence[Contact]:
        return [Contact(Person(id=f"approver {number}"), place) for number in range(policy.quorum)]

    async def send(self, post: Post) -> str:
        assert isinstance(post, DetailedPost)
        card, text = post.card, post.text
        if card and card.verdict:
            # A terminal cannot redraw, so a decision that has been printed is not printed again.
            text = card.outcome if post.last_shown == "open" else card.progress
            text = f"{text} {self._offer_undo(card)}".strip()
        if post.quote:  # Whoever typed it is also the staff.
            text = f"(To staff) {post.quote.lead.removesuffix(':')}."
        if card and not card.verdict and card.request.kind == "handover" and post.last_shown:
            pass  # Each message would print it again.
        elif card and not card.verdict:
            self._console.print(_panel(card))
        elif post.markdown:
            self._console.print(Markdown(printable(text), hyperlinks=False))
        elif text:
            self._console.print(Text(printable(text), style="yellow"))
        return ""

    def _offer_undo(self, card: Card) -> str:
        """Note which of a decided card's actions can be undone, and return the words that say so."""
        rows = card.rows or (card,)
        for row in rows:
            self._undoable.pop(row.request.key, None)
        offered = {row.request.key: row for row in rows if row.may_undo}
        self._undoable |= offered
        if not offered:
            return ""
        due = f" It is due at {card.undo_due:%d %b %H:%M} UTC." if card.undo_due else ""
        return f"To undo {'its rows, the last first' if card.rows else f'“{card.subject}”'}, type: undo.{due}"


def _panel(open_card: Card) -> Panel:
    action, question = open_card.request.action, open_card.request.question
    about = open_card.subject if open_card.rows else action and (action.title or action.summary)
    heading = question.text if question else f"{action.tool}  {about}" if action else ""
    notes = [question.context if question else "", open_card.explanation, *open_card.notes, open_card.tally]
    lines = [Text(printable(heading), style="bold"), *_arguments(open_card)]
    lines += (Text(printable(note)) for note in notes)
    typed = [_TYPED.get(button.decision, button.label.lower()) for button in open_card.buttons]
    if open_card.rows:
        typed += [
            "leave out: 1, 2",
            *(['edit 1: {"name": value}'] if open_card.request.policy.editable else []),
        ]
    words = "your answer" if question and not question.choices else " / ".join(typed)
    lines.append(Text(f"You stand in for {', '.join(open_card.by)}.", style="dim"))
    lines.append(Text(printable(f"Type: {words}"), style="bold"))
    body = Group(*(line for line in lines if line.plain))
    title = " · ".join(filter(None, [open_card.title, open_card.stage]))
    return Panel(body, title=title, title_align="left", border_style="yellow", expand=False)


def _arguments(card: Card) -> Iterator[Text]:
    """Yield each argument with its origin. A value's further lines start with a bar, to tell them apart."""
    origins = card.origins
    for name, value in card.arguments:
        yield Text(printable(f"  {name}: " + value.replace("\n", "\n    | ")))
        if origin := origins.get(name):
            yield Text(f"    {origin_line(origin)}", style="bold red" if origin.is_warning else "dim")


def _response(card: Card, line: str) -> tuple[Card, dict[str, Any]] | None:
    """Return the card or the row that a line responds to, and the response's fields. None for a message."""
    request = card.request
    if request.question:
        return card, {"decision": "answer", "text": line}
    word, _, rest = (part.strip() for part in line.partition(":"))
    word = word.lower().rstrip(".!")
    word = word if request.kind == "doubt" else _SHORTHAND.get(word, word)
    rows = {str(number): row for number, row in enumerate(card.rows, 1)}
    if row := rows.get(word.removeprefix("edit ")) if word.startswith("edit ") else None:
        return _response(row, f"edit: {rest}")
    numbers = rest.replace(",", " ").split()
    if word == "leave out" and numbers and rows.keys() >= set(numbers):
        return card, {"decision": "approve", "left_out": tuple(rows[each].request.id for each in numbers)}
    for decision, label, _ in card.buttons:
        if word not in (label.lower(), label.lower().removesuffix(" all")):
            continue
        if decision == "edit":
            with suppress(ValueError, TypeError):
                return card, {"decision": decision, "changes": dict(json.loads(rest))}
        elif decision in ("reject", "reply", "hand_over") or not rest:
            return card, {"decision": decision, "text": rest}
    return None
