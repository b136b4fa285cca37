"""The modals that a card opens: a line of text, the Edit form, and the rows to leave out of a batch."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sayso.adapters.slack.api import Json
from sayso.adapters.slack.blocks import Pointer, label, paragraph, shorten, verbatim
from sayso.channels.forms import FormField, Submitted
from sayso.core.approvals.cards import BatchCard
from sayso.core.approvals.requests import Decision

INPUT_CHARS = 3_000
_BOXES_IN_A_GROUP = 10
FIRST_ROWS = "rows0"
EDIT_TITLE = "Edit this request"


class Prompt(NamedTuple):
    field: str
    title: str
    hint: str
    submit: str
    optional: bool = False


PROMPTS: dict[Decision, Prompt] = {
    "reject": Prompt("reason", "Reject this request", "Reason", "Reject", optional=True),
    "reply": Prompt("reply", "Reply", "Sent to them, as you write it", "Send"),
    "hand_over": Prompt("note", "Hand over", "What the team should know", "Hand over", optional=True),
    "answer": Prompt("answer", "Answer", "Your answer", "Send"),
}


def form(callback: str, metadata: str, *, title: str, submit: str, blocks: list[Json]) -> Json:
    """Return a modal that can be submitted. Slack sends `callback` and `metadata` back with its values."""
    return {
        "type": "modal",
        "callback_id": callback,
        "private_metadata": metadata,
        "title": label(title),
        "submit": label(submit),
        "close": label("Cancel"),
        "blocks": blocks,
    }


def asking(pointer: Pointer, decision: Decision, draft: str = "") -> Json:
    prompt = PROMPTS[decision]
    field = {
        "type": "input",
        "block_id": prompt.field,
        "optional": prompt.optional,
        "label": label(prompt.hint),
        "element": {
            "type": "plain_text_input",
            "action_id": prompt.field,
            "multiline": True,
            "max_length": INPUT_CHARS,
            **({"initial_value": draft} if 0 < len(draft) <= INPUT_CHARS else {}),
        },
    }
    return form(decision, pointer.encoded(), title=prompt.title, submit=prompt.submit, blocks=[field])


def leaving_out(pointer: Pointer, card: BatchCard) -> Json:
    """Return a tick box for each open row. Submitting the form approves those that are not ticked."""
    options = [
        {"text": verbatim(shorten(words, 74)), "value": row.request.id}
        for words, row in zip(card.labels, card.rows, strict=True)
        if not row.verdict
    ]
    blocks = [
        {
            "type": "input",
            "block_id": f"rows{start}",
            "optional": True,
            "label": label("More rows" if start else "Tick the rows to reject"),
            "element": {
                "type": "checkboxes",
                "action_id": f"rows{start}",
                "options": options[start : start + _BOXES_IN_A_GROUP],
            },
        }
        for start in range(0, len(options), _BOXES_IN_A_GROUP)
    ]
    return form(
        "approve", pointer.encoded(), title="Leave rows out", submit="Approve the rest", blocks=blocks
    )


def ticked_rows(state: Json) -> tuple[str, ...]:
    groups = (block.get(name, {}).get("selected_options") or () for name, block in state.items())
    return tuple(option["value"] for group in groups for option in group)


def edit_modal(
    pointer: Pointer,
    fields: Sequence[FormField],
    typed: Submitted | None = None,
    errors: Mapping[str, str] | None = None,
) -> Json:
    """Return the Edit form. One that was refused comes back with what was `typed`, and its `errors`."""
    blocks = []
    for field in fields:
        blocks.append(_input(field, typed or {}))
        if errors and field.name in errors:
            blocks.append(paragraph(f"⚠️ {errors[field.name]}", bold=True))
    note = paragraph("Saving does not approve it: the card asks again, with the new values.")
    return form("edit", pointer.encoded(), title=EDIT_TITLE, submit="Save", blocks=[*blocks, note])


def notice(title: str, words: str) -> Json:
    """Return a modal with only a message, to stand in the place of a form that was submitted."""
    blocks = [paragraph(words)]
    return {"type": "modal", "title": label(title), "close": label("Close"), "blocks": blocks}


def submitted_fields(state: Json) -> Submitted:
    """Return each input's text, or the index of its selected option."""
    inputs = {name: block.get(name, {}) for name, block in state.items()}
    return {name: (each.get("selected_option") or each).get("value") for name, each in inputs.items()}


def _input(field: FormField, typed: Submitted) -> Json:
    if len(field.text) > INPUT_CHARS:
        return paragraph(f"{field.name} is too long to edit here.", italic=True)
    element: Json
    if field.choices:
        options = [{"text": label(c[:75] or "(empty)"), "value": str(n)} for n, c in enumerate(field.choices)]
        index = typed.get(field.name, field.chosen)
        chosen = {} if index is None else {"initial_option": options[int(index)]}
        element = {"type": "static_select", "options": options, **chosen}
    else:
        element = {"type": "plain_text_input", "multiline": field.multiline}
        element |= {"initial_value": value} if (value := typed.get(field.name, field.text)) else {}
    return {
        "type": "input",
        "block_id": field.name,
        "optional": field.optional,
        "label": label(field.name),
        "element": {**element, "action_id": field.name},
        **({"hint": label(field.hint[:300])} if field.hint else {}),
    }
