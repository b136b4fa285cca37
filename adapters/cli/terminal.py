"""The terminal as a channel, for `sayso chat`."""

import asyncio
import getpass
import json
import os
import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from rich.console import Console, Group
from rich.markdown import Markdown
from rich.panel import Panel
from rich.text import Text

from sayso.core.approvals.cards import Card, drawn_open
from sayso.core.approvals.requests import Policy, Request
from sayso.core.delivery.outbox import Answer, Delivery, Notice
from sayso.core.delivery.routing import Contact
from sayso.core.events import Admitted, HumanResponse, Inbound, MessageReceived
from sayso.core.people import Person, Place
from sayso.core.text import is_stop, printable
from sayso.core.thread import Thread
from sayso.runtime.adapter import Sent
from sayso.runtime.runtime import Runtime
from sayso.runtime.worker import SWEEP_SECONDS, Worker
from sayso.store.threads import current, family
from sayso.tools.user_code import call

_SHORTHAND = {"y": "approve", "yes": "approve", "n": "reject", "no": "reject"}


class Terminal:
    """Whoever can run the app could call its tools by hand, so they stand in for every approver."""

    name = "terminal"

    def __init__(self, console: Console) -> None:
        self._console = console

    async def admit(self, thread: Thread, event: Inbound, by: Sequence[str]) -> Admitted:
        return Admitted(
            of=event.seq,
            person=event.author,
            roles=tuple(by),
            may_self_approve=True,
            venue=f"{self.name}:{event.author.id}",
        )

    async def aliases(self, thread: Thread, message: MessageReceived) -> Sequence[str]:
        return []

    async def contacts(self, thread: Thread, policy: Policy) -> Sequence[Contact]:
        return [Contact(Person(id=f"approver {number}"), thread.place) for number in range(policy.quorum)]

    async def send(self, thread: Thread, delivery: Delivery, content: Answer | Notice | Card) -> Sent:
        if isinstance(content, Answer):
            self._console.print(Markdown(printable(content.text), hyperlinks=False))
        elif isinstance(content, Card) and not content.verdict:
            self._console.print(_panel(content))
        elif text := _news(content, delivery) if isinstance(content, Card) else content.text:
            self._console.print(Text(printable(text), style="yellow"))
        return Sent()


def _news(decided: Card, delivery: Delivery) -> str:
    """A terminal cannot redraw, so a decision that has been printed is not printed again."""
    return decided.outcome if drawn_open(delivery) else decided.progress


def _panel(open_card: Card) -> Panel:
    action, question = open_card.request.action, open_card.request.question
    heading = question.text if question else f"{action.tool}  {action.summary}" if action else ""
    rows = [f"  {name}: " + value.replace("\n", "\n      ") for name, value in open_card.arguments]
    notes = [question.context if question else "", open_card.explanation, open_card.tally]
    lines = [Text(printable(heading), style="bold"), *(Text(printable(row)) for row in (*rows, *notes))]
    typed = ['edit: {"name": value}' if b.decision == "edit" else b.label.lower() for b in open_card.buttons]
    words = "your answer" if question and not question.choices else " / ".join(typed)
    lines.append(Text(f"You stand in for {', '.join(open_card.by)}.", style="dim"))
    lines.append(Text(printable(f"Type: {words}"), style="bold"))
    body = Group(*(line for line in lines if line.plain))
    return Panel(body, title=open_card.title, title_align="left", border_style="yellow", expand=False)


async def chat(runtime: Runtime, console: Console) -> None:
    """Hold one conversation, until the input ends."""
    runtime.adapters[Terminal.name] = Terminal(console)
    worker = Worker(runtime)
    runtime.hint = worker.offer
    place = Place(adapter=Terminal.name, channel="chat", thread=secrets.token_hex(4))
    me = Person(id=_user_name(), is_member=True)
    try:
        while (line := await call(_read_line, {"console": console})) not in (None, "exit", "quit"):
            if line:
                await runtime.receive(*_understand(await family(runtime.store, place.id), me, line))
                await _settle(runtime, worker, place)
    finally:
        # Nobody could ever answer what is left open here.
        if (await current(runtime.store, place.id)).runs.active:
            await runtime.receive(place.id, MessageReceived(author=me, text="stop", intent="stop"))
            await worker.idle()
        await worker.drain()


def _user_name() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        return f"uid{os.getuid()}"


def _read_line(console: Console) -> str | None:
    try:
        return console.input("[bold cyan]you>[/] ").strip()
    except EOFError:
        return None


def _understand(threads: Sequence[Thread], me: Person, line: str) -> tuple[str, Inbound]:
    """A button's label decides the oldest open request, and any line answers a question."""
    thread = next((thread for thread in threads if thread.approvals.open), threads[0])
    asked = next(iter(thread.approvals.open), None)
    content = _response(asked.request, line) if asked and not is_stop(line) else None
    if asked is None or content is None:
        return threads[0].id, MessageReceived(author=me, text=line, intent="stop" if is_stop(line) else "ask")
    policy, (request, revision) = asked.request.policy, asked.request.key
    if policy.quorum > 1 or not policy.allow_requester:
        me = Person(id=f"{me.id} as approver {len(asked.approvers) + 1}", is_member=True)
    return thread.id, HumanResponse(
        author=me, request=request, revision=revision, reply_to=thread.place, **content
    )


def _response(request: Request, line: str) -> dict[str, Any] | None:
    if request.question:
        return {"decision": "answer", "text": line}
    word, _, rest = (part.strip() for part in line.partition(":"))
    word = word.lower().rstrip(".!")
    word = word if request.kind == "doubt" else _SHORTHAND.get(word, word)
    for decision, label, _ in (*request.choices, *request.extras):
        if word == label.lower() and decision == "edit":
            with suppress(ValueError, TypeError):
                return {"decision": decision, "changes": dict(json.loads(rest))}
        elif word == label.lower() and (decision == "reject" or not rest):
            return {"decision": decision, "text": rest}
    return None


async def _settle(runtime: Runtime, worker: Worker, place: Place) -> None:
    """Work until it is the person's turn. No sweep: the store's other threads are not ours."""
    while True:
        await worker.idle()
        threads = await family(runtime.store, place.id)
        if threads[-1].status not in ("running", "awaiting_tool", "sleeping"):
            return
        await asyncio.sleep(SWEEP_SECONDS)
        for thread in threads:
            worker.offer(thread.id)
