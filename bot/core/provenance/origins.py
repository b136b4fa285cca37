"""Where an argument's value appears, as a card says it. It is stored with the request."""

from typing import Literal

from sayso.core.record import Record

OriginKind = Literal["untrusted", "model", "outsider", "tool", "member", "edit", "default"]
"""From the least trusted to the most."""

_WITHOUT_NAMES: dict[OriginKind, str] = {
    "untrusted": "only in untrusted text",
    "outsider": "from an outsider's message",
    "tool": "from a tool",
    "member": "from a member's message",
    "edit": "edited by an approver",
    "model": "written by the model",
    "default": "the default",
}


class Origin(Record):
    kind: OriginKind
    text: str
    """One line, such as "from Ana's message". It can hold a stranger's words, so it is only ever text."""

    @property
    def is_warning(self) -> bool:
        """Whether a card must make it stand out."""
        return self.kind == "untrusted"

    @property
    def discreet(self) -> "Origin":
        """The same, for a card that an outsider can see: it names no person, tool or record."""
        return Origin(kind=self.kind, text=_WITHOUT_NAMES[self.kind])
