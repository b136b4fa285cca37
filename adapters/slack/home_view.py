"""Draw the Home tab: the cards that wait for one person, and what that person has decided lately."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime

from sayso.adapters.slack import cards
from sayso.adapters.slack.api import Json
from sayso.adapters.slack.kit import header, line, rich, shorten, text
from sayso.core.approvals import rules
from sayso.core.approvals.cards import Card, card
from sayso.core.approvals.state import RequestState
from sayso.core.people import Person
from sayso.core.thread import Thread

# Slack allows 100 blocks and 250 kB. The rest is for the headings and the decisions.
_CARD_BLOCKS = 85
_CARD_BYTES = 180_000
_DIVIDER = {"type": "divider"}


def waiting(threads: Sequence[Thread], person: Person, roles: Sequence[str], now: datetime) -> list[Card]:
    """Those on which this person's vote would count, the soonest to expire first."""

    def awaits(asked: RequestState) -> bool:
        return (
            rules.is_named(person, roles, asked.by)
            and not rules.is_barred(person, asked.request.policy, asked.askers)
            and not any(map(person.is_same, asked.approvers))
            and now < asked.expires_at
        )

    found = [card(t, asked.request.key) for t in threads for asked in t.approvals.open if awaits(asked)]
    return sorted(found, key=lambda each: each.expires_at)


def decisions(threads: Sequence[Thread], person: Person) -> list[Card]:
    """The latest request first."""
    voted = [
        (asked.at, card(thread, key))
        for thread in threads
        for key, asked in thread.approvals.requests.items()
        if any(person.is_same(vote.person) for vote in asked.votes)
    ]
    return [each for _, each in sorted(voted, key=lambda pair: pair[0], reverse=True)]


def view(open_cards: Sequence[Card], decided: Sequence[Card], groups: Mapping[str, str]) -> Json:
    blocks: list[Json] = []
    for shown, each in enumerate(open_cards):
        more = [*blocks, *cards.blocks(each, groups), _DIVIDER]
        if len(more) > _CARD_BLOCKS or len(json.dumps(more)) > _CARD_BYTES:
            blocks.append(_aside(f"{len(open_cards) - shown} more will appear as you decide these."))
            break
        blocks = more
    blocks = [header("Waiting for you"), *(blocks or [_aside("Nothing is waiting for you.")])]
    if decided:
        blocks += [header("Your recent decisions"), *map(_decision, decided)]
    return {"type": "home", "blocks": blocks}


def _decision(decided: Card) -> Json:
    request = decided.request
    subject = request.question.text if request.question else request.action.tool if request.action else ""
    arguments = ", ".join(f"{name}: {value}" for name, value in decided.arguments)
    about = text(f" {shorten(' '.join(arguments.split()), 150)}\n")
    outcome = text(shorten(decided.outcome or decided.tally or "Counted.", 300), italic=True)
    return rich(line(text(shorten(subject or decided.asking, 150), bold=True), about, outcome))


def _aside(words: str) -> Json:
    return rich(line(text(words, italic=True)))
