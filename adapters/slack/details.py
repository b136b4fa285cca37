"""The modal behind Show all: the whole of a request, in pages."""

import json
from collections.abc import Iterable, Iterator

from sayso.adapters.slack import fields
from sayso.adapters.slack.api import Json
from sayso.adapters.slack.blocks import (
    Pointer,
    actions,
    button,
    header,
    label,
    line,
    rich,
    shorten,
    text,
    verbatim,
)
from sayso.adapters.slack.cards import SHOW_ALL, question_rows, row_buttons
from sayso.core.approvals.cards import BatchCard, Card
from sayso.core.approvals.layout import Field

_BLOCK_CHARS = 2_500
# Slack allows 100 blocks and 250 kB.
_PAGE_BLOCKS = 90
_PAGE_BYTES = 100_000


def modal(card: Card, page: int) -> Json:
    pages = _pages([*_blocks(_elements(card)), *_rows(card)])
    page = min(page, len(pages) - 1)
    turns = [
        button(words, f"{SHOW_ALL}:{other}", Pointer.to(card).encoded(page=other))
        for words, other in (("Previous", page - 1), ("Next", page + 1))
        if 0 <= other < len(pages)
    ]
    blocks = [header(card.heading), *pages[page]]
    return {
        "type": "modal",
        "title": label(f"Details {page + 1}/{len(pages)}" if len(pages) > 1 else "Details"),
        "close": label("Close"),
        "blocks": [*blocks, actions(*turns)] if turns else blocks,
    }


def _elements(card: Card) -> Iterator[Json]:
    asked = [] if card.relayed else [(f"{card.requester.label} asked", card.quote)]
    yield from fields.drawn([Field(*row) for row in question_rows(card) if row[1]])
    yield from fields.drawn(card.fields)
    yield from fields.drawn_changes(card.changes)
    yield from fields.drawn([Field(*row) for row in (*asked, *card.conversation) if row[1]])
    yield from (
        line(text(words)) for words in (card.quote_note, card.explanation, *card.notes, card.outcome) if words
    )


def _rows(card: Card) -> Iterator[Json]:
    """Yield a line for each row of a batch that can be edited or undone, with its button."""
    for words, row in zip(card.labels, card.rows, strict=True) if isinstance(card, BatchCard) else ():
        for offered in row_buttons(row):
            yield {"type": "section", "text": verbatim(shorten(words, 200)), "accessory": offered}


def _blocks(elements: Iterable[Json]) -> Iterator[Json]:
    """Gather elements into blocks of a bounded size."""
    for group in _gathered(piece for element in elements for piece in _pieces(element)):
        yield rich(*group)


def _pieces(element: Json) -> Iterator[Json]:
    """Split an element that is too long for one block into several of its kind."""
    if element["type"] == "text":
        words = element["text"]
        yield from (
            element | {"text": words[at : at + _BLOCK_CHARS]} for at in range(0, len(words), _BLOCK_CHARS)
        )
    elif element["type"] == "rich_text_list":
        for number, item in enumerate(element["elements"], element.get("offset", 0)):
            place = {"offset": number} if element["style"] == "ordered" else {}
            yield from (element | place | {"elements": [piece]} for piece in _pieces(item))
    else:
        parts = (piece for part in element["elements"] for piece in _pieces(part))
        yield from (element | {"elements": group} for group in _gathered(parts))


def _gathered(nodes: Iterable[Json], most: int = 2 * _BLOCK_CHARS, count: int = 100) -> list[list[Json]]:
    """Group nodes in order, with at most `count` and `most` bytes in a group. A larger node is alone."""
    groups: list[list[Json]] = []
    used = 0
    for node in nodes:
        size = len(json.dumps(node))
        if not groups or used + size > most or len(groups[-1]) == count:
            groups.append([])
            used = 0
        groups[-1].append(node)
        used += size
    return groups


def _pages(blocks: Iterable[Json]) -> list[list[Json]]:
    return _gathered(blocks, _PAGE_BYTES, _PAGE_BLOCKS) or [[]]
