"""Find out who cast a vote or gave an answer, and record whether it counts."""

from sayso.core.approvals import batches, rules
from sayso.core.events import Admitted, HumanResponse
from sayso.core.steps import Admit
from sayso.core.thread import Thread
from sayso.runtime.journal import Journal
from sayso.runtime.steps.invocation import problem_with_edit


async def admit_response(journal: Journal, step: Admit, response: HumanResponse) -> None:
    asked = next(iter(batches.addressed(journal.thread, response)), None)
    # Looking up groups is rate limited, and a late vote is told the outcome whoever cast it.
    by = asked.by if asked and (not asked.closure or response.decision in ("reply", "undo")) else ()
    author = await journal.runtime.directory(response.reply_to.adapter, journal.thread).identify(response, by)
    admitted = Admitted(of=response.seq, person=author.person, roles=author.roles, refusal=author.refusal)

    problem = ""
    if response.decision == "edit" and not rules.refusal(journal.thread, response, admitted):
        problem = await problem_with_edit(journal, response)

    def judged(thread: Thread) -> list[Admitted]:
        event = rules.judged(thread, response, admitted)
        return [event.model_copy(update={"refusal": event.refusal or problem})]

    await journal.decide(step, judged)
