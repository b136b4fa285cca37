"""Block Kit's pieces. Other people's words go in rich text, which is inert."""

from pydantic import BaseModel, ValidationError

from sayso.adapters.slack.api import Json
from sayso.core.approvals.cards import Card
from sayso.core.people import Place

_STYLES = {"approve": "primary", "reject": "danger", "revoke": "danger"}


class Pointer(BaseModel):
    """What a button or a modal carries: which revision of which request it was drawn for."""

    thread: str
    request: str
    revision: int
    text: str = ""
    page: int = 0
    reply_to: Place | None = None

    @classmethod
    def to(cls, card: Card) -> "Pointer":
        return cls(thread=card.thread_id, request=card.request.id, revision=card.request.revision)

    @classmethod
    def read(cls, value: str | None) -> "Pointer | None":
        try:
            return cls.model_validate_json(value or "")
        except ValidationError:
            return None

    @property
    def key(self) -> tuple[str, int]:
        return self.request, self.revision

    def encoded(self, **changes: object) -> str:
        return self.model_copy(update=changes).model_dump_json(exclude_defaults=True)


def button(words: str, action_id: str, value: str, *, styled: bool = True) -> Json:
    style = {"style": _STYLES[action_id]} if styled and action_id in _STYLES else {}
    return {"type": "button", "text": label(words), "action_id": action_id, "value": value, **style}


def header(words: str) -> Json:
    return {"type": "header", "text": label(words)}


def label(words: str) -> Json:
    return {"type": "plain_text", "text": words}


def mrkdwn(markup: str) -> Json:
    return {"type": "mrkdwn", "text": markup, "verbatim": True}


def text(words: str, **style: bool) -> Json:
    return {"type": "text", "text": words, **({"style": style} if style else {})}


def line(*elements: Json) -> Json:
    return {"type": "rich_text_section", "elements": list(elements)}


def quote(*elements: Json) -> Json:
    return {"type": "rich_text_quote", "elements": list(elements)}


def code(words: str) -> Json:
    return {"type": "rich_text_preformatted", "elements": [text(words)]}


def rich(*elements: Json) -> Json:
    return {"type": "rich_text", "elements": list(elements)}


def shorten(words: str, most_bytes: int) -> str:
    data = words.encode()
    return words if len(data) <= most_bytes else data[:most_bytes].decode(errors="ignore") + "…"
