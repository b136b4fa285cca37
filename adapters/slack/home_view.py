"""Draw the Home tab: the cards that wait for one person, and what that person has decided lately."""

import json
from collections.abc import Mapping, Sequence

from sayso.adapters.slack import cards
from sayso.adapters.slack.api import Json
from sayso.adapters.slack.kit import header, line, rich, shorten, text
from sayso.core.approvals.cards import Card

# Slack allows 100 blocks and 250 kB. The rest is for the headings and the decisions.
_CARD_BLOCKS = 85
_CARD_BYTES = 180_000
_DIVIDER = {"type": "divider"}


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
