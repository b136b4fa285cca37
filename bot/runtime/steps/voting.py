"""Find out who cast a vote or gave an answer, and record whether it counts."""

from sayso.core.approvals import batches, rules
from sayso.core.approvals.state import RequestState
from sayso.core.events import Admitted, HumanResponse
from sayso.core.people import DIRECT
from sayso.core.record import replace
from sayso.core.steps import Admit
from sayso.core.thread import Thread
from sayso.runtime import voters
from sayso.runtime.journal import Journal
from sayso.runtime.steps.invocation import problem_with_edit


async def admit_response(journal: Journal, step: Admit, response: HumanResponse) -> None:
    asked = next(iter(batches.addressed(journal.thread, response)), None)
    # Looking up groups is rate limited, and a late vote is told the outcome whoever cast it.
    is_late = asked and asked.closure and response.decision not in ("reply", "undo")
    admitted = await _look_up(journal, response, None if is_late else asked)

    problem = ""
    if response.decision == "edit" and not rules.refusal(journal.thread, response, admitted):
        problem = await problem_with_edit(journal, response)

    def judged(thread: Thread) -> list[Admitted]:
        event = rules.judged(thread, response, admitted)
        return [event.model_copy(update={"refusal": event.refusal or problem})]

    await journal.decide(step, judged)


async def _look_up(journal: Journal, response: HumanResponse, asked: RequestState | None) -> Admitted:
    runtime, channel, by = journal.runtime, response.reply_to.adapter, asked.by if asked else ()
    if channel == DIRECT:
        voter = await voters.identify(runtime, response, asked)
        return replace(voters.standing(runtime, voter, by, response.decision), of=response.seq)
    author = await runtime.directory(channel, journal.thread).identify(response, by)
    return Admitted(of=response.seq, person=author.person, roles=author.roles, refusal=author.refusal)
