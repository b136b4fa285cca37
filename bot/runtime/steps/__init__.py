"""The steps: one module for each kind, and `perform`, which runs the right one."""

from typing import assert_never

from sayso.core import steps
from sayso.core.events import HumanResponse
from sayso.core.steps import Step
from sayso.runtime.journal import Journal, WorkCancelled
from sayso.runtime.steps.admitting import admit_message, replace_agent
from sayso.runtime.steps.doubt import resolve_doubt
from sayso.runtime.steps.following import follow_job
from sayso.runtime.steps.handover import open_handover
from sayso.runtime.steps.hooks import after_turn
from sayso.runtime.steps.model import call_model
from sayso.runtime.steps.requests import ask_for_program, conclude, show_draft
from sayso.runtime.steps.routing import escalate, route_card
from sayso.runtime.steps.sending import send
from sayso.runtime.steps.tools import run_tool
from sayso.runtime.steps.voting import admit_response
from sayso.runtime.stuck import record_failure


async def perform(journal: Journal, step: Step) -> None:
    """Perform one step. A failure is recorded in the log, and the loop is woken either way."""
    try:
        async with journal.runtime.observe(journal.thread, step):
            await _perform(journal, step)
    finally:
        journal.wake()  # Not in the task's callback, which would wake the loop a second time.


async def _perform(journal: Journal, step: Step) -> None:
    try:
        match step:
            case steps.Admit(event=event):
                if isinstance(event, HumanResponse):
                    await admit_response(journal, step, event)
                else:
                    await admit_message(journal, step, event)
            case steps.Conclude():
                await conclude(journal, step)
            case steps.CallModel() | steps.RunTool() | steps.ResolveDoubt() if _lacks_agent(journal, step):
                await replace_agent(journal, step)
            case steps.CallModel():
                await call_model(journal, step)
            case steps.RunTool():
                await run_tool(journal, step)
            case steps.ResolveDoubt():
                await resolve_doubt(journal, step)
            case steps.FollowJob():
                await follow_job(journal, step)
            case steps.RouteCard():
                await route_card(journal, step)
            case steps.Escalate():
                await escalate(journal, step)
            case steps.ShowDraft():
                await show_draft(journal, step)
            case steps.OpenHandover():
                await open_handover(journal, step)
            case steps.AskForProgram():
                await ask_for_program(journal, step)
            case steps.AfterTurn():
                await after_turn(journal, step)
            case steps.Send():
                await send(journal, step)
            case _:
                assert_never(step)
    except WorkCancelled:
        pass
    except Exception as error:
        await record_failure(journal, step, error)


def _lacks_agent(journal: Journal, step: steps.CallModel | steps.RunTool | steps.ResolveDoubt) -> bool:
    """Whether the thread must be routed to another agent first. An undo names its own."""
    return journal.agent_is_gone and (isinstance(step, steps.CallModel) or not step.call.undoes)
