"""When a closed card is worth another message, in a channel that cannot redraw it."""

from datetime import datetime, timedelta

from sayso.core.approvals.cards import Card
from sayso.core.text import digest

_SOON = timedelta(minutes=5)


def news_of(card: Card, now: datetime) -> str:
    """Name what an approver would not expect of a closed card: a call that went wrong, or an undo's end.

    It is empty while more is about to happen, so that the rows of a batch share one message.
    """
    rows = card.rows or (card,)
    if any(not row.is_settled or (row.undo_due and row.undo_due < now + _SOON) for row in rows):
        return ""
    facts = [row.undo_note or (row.turned_out if row.tone == "warning" else "") for row in rows]
    return digest("\n".join(facts))[:16] if any(facts) else ""
