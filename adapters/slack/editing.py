"""Draw the Edit form as a modal, and read what was submitted."""

from collections.abc import Sequence

from sayso.adapters.slack import modals
from sayso.adapters.slack.api import Json
from sayso.adapters.slack.kit import Pointer, label, line, rich, text
from sayso.channels.forms import FormField, Submitted

_INPUT_CHARS = 3_000


def edit_modal(pointer: Pointer, fields: Sequence[FormField]) -> Json:
    note = rich(line(text("Saving does not approve it: the card asks again, with the new values.")))
    blocks = [*map(_input, fields), note]
    return modals.form(pointer, "edit", title="Edit this request", submit="Save", blocks=blocks)


def submitted_fields(state: Json) -> Submitted:
    """Return each input's text, or the index of its selected option."""
    inputs = {name: block.get(name, {}) for name, block in state.items()}
    return {name: (each.get("selected_option") or each).get("value") for name, each in inputs.items()}


def _input(field: FormField) -> Json:
    if len(field.text) > _INPUT_CHARS:
        return rich(line(text(f"{field.name} is too long to edit here.", italic=True)))
    element: Json
    if field.choices:
        options = [{"text": label(c[:75] or "(empty)"), "value": str(n)} for n, c in enumerate(field.choices)]
        chosen = {} if field.chosen is None else {"initial_option": options[field.chosen]}
        element = {"type": "static_select", "options": options, **chosen}
    else:
        element = {"type": "plain_text_input", "multiline": field.multiline}
        element |= {"initial_value": field.text} if field.text else {}
    return {
        "type": "input",
        "block_id": field.name,
        "optional": field.optional,
        "label": label(field.name),
        "element": {**element, "action_id": field.name},
        **({"hint": label(field.hint[:300])} if field.hint else {}),
    }
