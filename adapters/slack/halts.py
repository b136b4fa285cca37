"""The halt on the Home tab: everyone sees it, and operators order and lift it."""

from collections.abc import Sequence

from sayso.adapters.app.roles import groups_in, is_named
from sayso.adapters.slack.api import Json
from sayso.adapters.slack.blocks import actions, button, header, label, line, paragraph, quote, rich, text
from sayso.adapters.slack.modals import form
from sayso.adapters.slack.workspace import Workspace
from sayso.channels.host import HaltSwitch
from sayso.core.events import Halt
from sayso.core.people import Person

HALT, LIFT = "halt", "lift"
"""The ids of the two buttons, and of the modals that they open."""
REASON = "reason"
_REASON_CHARS = 500
_NOT_AN_OPERATOR = "Only those in SAYSO_OPERATORS may halt actions or lift a halt, so nothing has changed."


class Halts:
    def __init__(self, switch: HaltSwitch, operators: Sequence[str], workspace: Workspace) -> None:
        self._switch, self._operators, self._workspace = switch, operators, workspace

    async def blocks(self, person: Person, roles: Sequence[str]) -> list[Json]:
        """Return what heads this person's Home tab, if anything."""
        halt, blocks = await self._switch.current(), list[Json]()
        if halt:
            blocks = [header("⛔ Actions are halted"), *_described(halt, whole=person.is_member)]
        if is_named(person, self._operators, groups=roles):
            offered = (
                button("Lift the halt", LIFT, halt.id) if halt else button("Halt all actions", HALT, HALT)
            )
            blocks.append(actions(offered))
        return blocks

    async def submit(self, user: str, view: Json) -> str:
        """Do what a submitted modal asks. Return why that changed nothing, or "".

        Raises ValueError if the reason is blank.
        """
        person = await self._workspace.person(user)
        groups = await self._workspace.groups_among(groups_in(self._operators), user, fresh=True)
        if not is_named(person, self._operators, groups=groups):
            return _NOT_AN_OPERATOR
        in_force = await self._switch.current()
        if view["callback_id"] == HALT:
            reason = view["state"]["values"][REASON][REASON].get("value") or ""
            await self._switch.halt(person, reason)
            return "Actions were already halted." if in_force else ""
        if in_force is None:
            return "That halt has already been lifted."
        if in_force.id != view.get("private_metadata"):
            return "That halt was lifted, and this is a new one, so nothing has changed."
        await self._switch.lift(person)
        return ""


def modal(action: Json) -> Json:
    """Return the modal that a press of Halt or Lift opens. It keeps a stray tap from doing either."""
    if action["action_id"] == LIFT:
        title, submit = "Lift the halt", "Lift"
        blocks = [
            paragraph("Every action that is held will start, if its approval and its checks still hold.")
        ]
    else:
        title, submit = "Halt all actions", "Halt"
        box = {"type": "plain_text_input", "action_id": REASON, "max_length": _REASON_CHARS}
        hint = label("Those who wait are told this, unless outsiders can read their thread.")
        blocks = [
            paragraph(
                "No action will start, in any thread. What is running will finish, and timed undos still run."
            ),
            {"type": "input", "block_id": REASON, "label": label("Reason"), "hint": hint, "element": box},
        ]
    return form(action["action_id"], action.get("value", ""), title=title, submit=submit, blocks=blocks)


def _described(halt: Halt, *, whole: bool) -> list[Json]:
    """Describe a halt. Who ordered it, and why, is not for outsiders."""
    meaning = paragraph("You can still ask and decide. What is approved will run once the halt is lifted.")
    if not whole:
        return [meaning]
    who = line(text(f"{halt.by.label[:200]} halted them on {halt.at:%d %b at %H:%M} UTC:"))
    return [rich(who, quote(text(halt.reason))), meaning]
