"""The `views.*` methods, and what happens when a person submits a modal."""

import re
import time

from sayso.adapters.sandbox.slack.block_kit import Frame, HomeFrame, ModalFrame
from sayso.adapters.sandbox.slack.blocks import accept_view
from sayso.adapters.sandbox.slack.methods.request import Request
from sayso.adapters.sandbox.slack.wire import Json, Refusal, new_id
from sayso.adapters.sandbox.slack.workspace import APP_ID, View, Workspace

MAX_STACK = 3
MAX_INPUT = 3000


def open_view(request: Request) -> Json:
    view = _stored(request.workspace, request.structure("view", error="invalid_arguments"), new_id("V"))
    trigger = request.delivery.triggers.get(request.required("trigger_id"))
    if trigger is None:
        raise Refusal("invalid_trigger_id")
    if trigger.used:
        raise Refusal("exchanged_trigger_id")
    if time.monotonic() >= trigger.expires:
        raise Refusal("expired_trigger_id")
    trigger.used = True
    request.workspace.modals[trigger.user] = [View(user=trigger.user, view=view)]
    return {"view": view}


def update_view(request: Request) -> Json:
    key = "external_id" if request.text("external_id") else "id"
    wanted = request.text("external_id") or request.required("view_id")
    modals = (modal for stack in request.workspace.modals.values() for modal in stack)
    modal = next((modal for modal in modals if modal.view[key] == wanted), None)
    if modal is None:
        raise Refusal("not_found")
    if request.text("hash") not in ("", modal.view["hash"]):
        raise Refusal("hash_conflict")
    view = request.structure("view", error="invalid_arguments")
    modal.view = _stored(request.workspace, view, modal.view["id"])
    return {"view": modal.view}


def publish_home(request: Request) -> Json:
    workspace, user = request.workspace, request.user(request.required("user_id"))
    old = workspace.home(user.id)
    if old and request.text("hash") not in ("", old.view["hash"]):
        raise Refusal("hash_conflict")
    view = request.structure("view", error="invalid_arguments")
    stored = _stored(workspace, view, old.view["id"] if old else new_id("V"), HomeFrame)
    workspace.homes[user.id] = View(user=user.id, view=stored)
    return {"view": stored}


def filled_in(modal: View, values: dict[str, str]) -> Json:
    """Return the view as submitted. Raises ValueError for what Slack's form would not let a person send."""
    if "submit" not in modal.view:
        raise ValueError("This modal has no submit button. Dismiss it instead.")
    inputs = [block for block in modal.blocks if block["type"] == "input"]
    known = [block["element"]["action_id"] for block in inputs]
    if unknown := sorted(values.keys() - known):
        raise ValueError(f"The modal has no input named {unknown}. Its inputs are {known}.")
    state = {}
    for block in inputs:
        element, name = block["element"], block["element"]["action_id"]
        if element["type"] == "static_select":
            state[block["block_id"]] = {name: _selected(block, values.get(name))}
            continue
        if element["type"] == "checkboxes":
            state[block["block_id"]] = {name: _ticked(block, values.get(name, "").splitlines())}
            continue
        value = values.get(name, element.get("initial_value")) or None
        shortest, longest = element.get("min_length", 0), element.get("max_length", MAX_INPUT)
        if value is None and not block.get("optional"):
            raise ValueError(f"The input {name!r} is required. Give it a value.")
        if value is not None and not shortest <= len(value) <= longest:
            raise ValueError(
                f"The input {name!r} takes {shortest} to {longest} characters, not {len(value)}."
            )
        if value is not None and element["type"] == "number_input":
            _check_number(element, value)
        state[block["block_id"]] = {name: {"type": element["type"], "value": value}}
    return modal.view | {"state": {"values": state}}


def _check_number(element: Json, value: str) -> None:
    kind, pattern = (
        ("number", r"-?\d*\.?\d+") if element["is_decimal_allowed"] else ("whole number", r"-?\d+")
    )
    least, most = float(element.get("min_value", "-inf")), float(element.get("max_value", "inf"))
    if not re.fullmatch(pattern, value) or not least <= float(value) <= most:
        raise ValueError(f"The input {element['action_id']!r} takes a {kind} from {least:g} to {most:g}.")


def _selected(block: Json, label: str | None) -> Json:
    element = block["element"]
    options = {option["text"]["text"]: option for option in element["options"]}
    option = element.get("initial_option") if label is None else options.get(label)
    if option is None and (label or not block.get("optional")):
        raise ValueError(f"The input {element['action_id']!r} takes one of {list(options)}.")
    return {"type": "static_select", "selected_option": option}


def _ticked(block: Json, labels: list[str]) -> Json:
    element = block["element"]
    options = {option["text"]["text"]: option for option in element["options"]}
    if not options.keys() >= {*labels} or not (labels or block.get("optional")):
        raise ValueError(
            f"The input {element['action_id']!r} takes some of {list(options)}, one on each line."
        )
    return {"type": "checkboxes", "selected_options": [options[label] for label in labels]}


def apply_response_action(workspace: Workspace, modal: View, answer: Json) -> None:
    """Do what the ack of a submission asks. With no `response_action`, the modal closes."""
    stack = workspace.modals[modal.user]
    modal.errors = {}
    match answer.get("response_action"):
        case "errors":
            modal.errors = answer["errors"]
            inputs = {block["block_id"] for block in modal.blocks if block["type"] == "input"}
            if not modal.errors.keys() <= inputs:
                raise Refusal("invalid_arguments", f"errors must be keyed by input blocks: {sorted(inputs)}")
        case "update":
            modal.view = _stored(workspace, answer.get("view"), modal.view["id"])
        case "push" if len(stack) >= MAX_STACK:
            raise Refusal("push_limit_reached")
        case "push":
            stack.append(View(user=modal.user, view=_stored(workspace, answer.get("view"), new_id("V"))))
        case "clear":
            stack.clear()
        case _ if modal in stack:
            stack.remove(modal)


def _stored(workspace: Workspace, view: object, view_id: str, frame: type[Frame] = ModalFrame) -> Json:
    return accept_view(view, frame) | {
        "id": view_id,
        "hash": new_id("hash."),
        "state": {"values": {}},
        "team_id": workspace.team_id,
        "app_installed_team_id": workspace.team_id,
        "app_id": APP_ID,
        "bot_id": workspace.bot_id,
    }
