"""Build Block Kit's pieces. Other people's words go in rich text, which pings nobody and fetches nothing."""

from pydantic import BaseModel, ValidationError

from sayso.adapters.slack.api import Json
from sayso.core.approvals.cards import Card
from sayso.core.people import Place

_BUTTON_STYLES = {"approve": "primary", "take": "primary", "reject": "danger", "revoke": "danger"}


class Pointer(BaseModel):
    """The value of a button or a modal: the thread, request and revision that it was drawn for."""

    thread: str
    request: str
    revision: int
    text: str = ""
    page: int = 0
    draft: str = ""
    """The model call whose answer a Reply form starts with."""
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
    style = {"style": _BUTTON_STYLES[action_id]} if styled and action_id in _BUTTON_STYLES else {}
    return {"type": "button", "text": label(words), "action_id": action_id, "value": value, **style}


def header(words: str) -> Json:
    return {"type": "header", "text": verbatim(words if len(words) <= 150 else f"{words[:149]}…")}


def small_print(words: str) -> Json:
    return {"type": "context", "elements": [verbatim(words)]}


def verbatim(words: str) -> Json:
    """Return plain text in which `:name:` stays as it is written."""
    return label(words) | {"emoji": False}


def label(words: str) -> Json:
    return {"type": "plain_text", "text": words}


def text(words: str, **style: bool) -> Json:
    return {"type": "text", "text": words, **({"style": style} if style else {})}


def line(*elements: Json) -> Json:
    return {"type": "rich_text_section", "elements": list(elements)}


def quote(*elements: Json) -> Json:
    return {"type": "rich_text_quote", "elements": list(elements)}


def items(*lines: Json, style: str = "bullet", indent: int = 0, offset: int = 0) -> Json:
    placed = {name: n for name, n in {"indent": min(indent, 8), "offset": offset}.items() if n}
    return {"type": "rich_text_list", "style": style, **placed, "elements": list(lines)}


def code(words: str) -> Json:
    return {"type": "rich_text_preformatted", "elements": [text(words)]}


def rich(*elements: Json) -> Json:
    return {"type": "rich_text", "elements": list(elements)}


def paragraph(words: str, **style: bool) -> Json:
    """Return a block that holds only these words."""
    return rich(line(text(words, **style)))


def actions(*buttons: Json) -> Json:
    return {"type": "actions", "elements": list(buttons)}


def shorten(words: str, most_bytes: int) -> str:
    data = words.encode()
    return words if len(data) <= most_bytes else data[:most_bytes].decode(errors="ignore") + "…"
