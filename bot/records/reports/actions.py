"""Every side effect that began: who asked, what ran, why it was allowed, and what came of it.

A row is one attempt. The fold keeps only a call's latest attempt and no vote's time, so this follows the
events as well.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import count
from typing import Any, Literal, get_args

from pydantic import BaseModel, Field

from sayso.core import events as e
from sayso.core.approvals.requests import Action, RequestKey
from sayso.core.approvals.state import RequestState
from sayso.core.calls.state import WORKED, Call
from sayso.core.calls.undo import is_undone
from sayso.core.people import Person
from sayso.core.provenance.origins import Origin
from sayso.core.text import listed
from sayso.core.thread import Thread
from sayso.records.paging import Moment
from sayso.records.reports.audit import responses
from sayso.records.reports.report import Report, Row
from sayso.runtime.built_ins import CHANGE_MEMORY

Outcome = Literal["ok", "tool_error", "running", "unknown", "confirmed", "not_happened", "repeated"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
Basis = Literal["votes", "standing", "threshold", "limit", "no_gate", "timer", "rollback", "unasked"]

_WHY: dict[Basis, str] = {
    "threshold": "Under its threshold: the tool's rule did not ask about this call.",
    "limit": "Within the limit up to which the tool runs unasked.",
    "no_gate": "The tool has no gate.",
    "timer": "A timed undo, which was allowed together with its action.",
    "rollback": "A failed pipeline's rollback, which was allowed together with its action.",
    "unasked": "Nobody was asked. The release that ran it did not record whether the tool had a gate.",
}
_REPORTED: dict[str, Outcome] = {"ok": "ok", "unfinished": "unknown", "stopped": "unknown"}
"""A remote agent's task that failed or was cancelled may have done part of its work."""
_VERDICTS = {"answer": "it_happened", "approve": "run_again", "reject": "gave_up"}
"""What each response to an action in doubt means."""
_DID = {
    "edit": "Edited by",
    "approve": "Approved by",
    "allow": "Approved by",
    "standing": "On the standing approval of",
    "run_again": "Run again by",
}


class Vote(BaseModel):
    at: datetime
    decision: str
    person: str
    person_name: str
    person_email: str
    via: str
    request: str
    revision: int
    stage: int
    voter: Person = Field(exclude=True)


class Entry(Row):
    """One attempt at a side effect, approved or not.

    Each row of a batch is one. Of the built-in tools, only `remember` and `forget` count. Another program's
    request has a row only under a named policy, where `ok` means that the program was told to go ahead.
    """

    thread: str
    agent: str
    tool: str
    heading: str
    """The call's title, if its tool has one."""
    arguments: dict[str, Any]
    """What it ran with, after any edit."""
    requester: str
    """Who started the run, or asked for the undo."""
    requester_name: str
    requester_email: str
    outcome: Outcome = "unknown"
    """`ok` or `tool_error`: the tool said that it worked, or that it did nothing, even if it said so late.
    `running`: it has not ended. `unknown`: it may have happened, and stays so after Run again, which has a
    row of its own. `confirmed`: a person said that it happened. `not_happened`: its `reconcile` found that it
    had not. `repeated`: it was cut short, and a later attempt under the same idempotency key worked."""
    result: str = ""
    """What the tool returned, or why it is in doubt."""
    settled: str = ""
    """How a doubt ended: `it_happened`, `run_again`, `gave_up`, `reconciled` or `expired`."""
    settled_by: Vote | None = None
    """The vote that ended the doubt."""
    allowed_by: Basis
    """`votes`: people approved it, or chose Run again. `standing`: it ran on a standing approval.
    `threshold`: the tool's `when` did not ask about it. `limit`: the tool asks only past a limit. `no_gate`:
    the tool has no rule that could have asked. `timer` or `rollback`: it is an undo that was allowed together
    with its action. `unasked`: an older release ran it with nobody asked, and did not record why."""
    why: str
    """The same in a sentence."""
    approvers: list[str]
    votes: list[Vote]
    """Each edit and approval of every stage, with its time and its `via`. A standing approval and an undo
    have the votes that they rest on."""
    hooks: list[str]
    """The `before_tool` hooks that let it pass. A hook can refuse a call, and never approves one."""
    origins: dict[str, Origin]
    """Where each argument's value appears. It is known only if someone was asked."""
    askers: list[str]
    """Everyone who steered the run."""
    conversation: str
    """The thread in which people spoke. For a child's call, it is not `thread`."""
    call: str
    """The call's id."""
    attempt: int = 1
    """The attempt's number, from 1."""
    undoes: str
    """The call that this one takes back."""
    undone: bool = False
    """Whether this one was itself taken back."""


class _Reader:
    def __init__(self) -> None:
        self._attempts: dict[str, dict[str, Entry]] = defaultdict(dict)
        """By the id of the call, and then of its claim."""
        self._reported: set[str] = set()
        """The claims whose outcome the tool itself has given. Nothing overrules that."""
        self._retried_by_key: set[str] = set()
        self._votes: dict[RequestKey, list[Vote]] = defaultdict(list)
        self._granted: dict[RequestKey, list[Vote]] = {}
        """The standing approval that passed the first stage, by the request for the second."""
        self._run_again: dict[str, list[Vote]] = {}
        self._hooks: dict[str, dict[str, None]] = defaultdict(dict)
        self._ranks: dict[str, int] = defaultdict(count().__next__)

    def read(self, moment: Moment) -> None:
        before = moment.before
        match event := moment.event:
            case e.Admitted() if not event.refusal:
                for response, state, decision in responses(moment):
                    self._votes[state.request.key].append(_vote(response, event.person, state, decision))
            case e.HumanRequested(request=request) if request.revision == 1 and request.policy.stage > 1:
                self._granted[request.key] = self._standing(before, request.call)
            case e.RequestClosed():
                self._close(moment.after.approvals.requests[event.request, event.revision])
            case e.HookRan(point="before_tool", decision="pass"):
                self._hooks[event.subject][event.name] = None
            case e.ToolStarted() if not event.read_only and event.id not in self._attempts[event.call]:
                self._start(moment, event)
            case e.Held() | e.SignInAsked() | e.ToolFinished(status="timeout") if event.attempt:
                # The claim was taken back with nothing done, for a halt, a sign-in or a worker that stalled.
                if event.attempt not in self._reported:
                    self._attempts[event.call].pop(event.attempt, None)
            case e.ToolFinished(attempt="", status="ok"):
                self._note_change_of_memory(moment, event)
            case e.ToolFinished(reconciled=True):
                self._settle(event.call, outcome="ok", result=event.text, settled="reconciled")
            case e.RetryAllowed(because="not_happened"):
                self._settle(event.call, outcome="not_happened", settled="reconciled")
            case e.ToolFinished():
                self._report(event.call, event.attempt, _REPORTED.get(event.status, "tool_error"), event.text)
            case e.CalledBack():
                outcome: Outcome = "ok" if event.ok else "tool_error"
                self._report(event.call, self._in_question(event.call), outcome, event.text)
            case e.ToolPending() if entry := self._attempts[event.call].get(event.attempt):
                entry.result = entry.result if event.attempt in self._reported else event.text

    def finished(self, thread: Thread, kept: Thread | None) -> Iterator[tuple[int, Entry]]:
        calls, requests = (kept.calls.by_id, kept.approvals.requests) if kept else ({}, {})
        for call_id, rank in [(id, self._ranks[id]) for id in self._attempts]:
            if call_id not in calls:
                yield from ((rank, entry) for entry in self._entries(thread, thread.calls.by_id[call_id]))
        for by_call in (self._attempts, self._run_again, self._hooks, self._ranks):
            for call_id in by_call.keys() - calls.keys():
                del by_call[call_id]
        for by_request in (self._votes, self._granted):
            for key in by_request.keys() - requests.keys():
                del by_request[key]
        claims = {claim for attempts in self._attempts.values() for claim in attempts}
        self._reported &= claims
        self._retried_by_key &= claims

    def _entries(self, thread: Thread, call: Call) -> Iterator[Entry]:
        self._note_doubt(call)
        attempts = self._attempts[call.id]
        claims = list(attempts)
        for number, (claim, entry) in enumerate(attempts.items(), 1):
            entry.attempt, entry.undone = number, is_undone(thread, call)
            if entry.outcome == "unknown":
                later = (attempts[each].outcome for each in claims[number:])
                if call.is_in_flight and thread.calls.attempted(call.id, claim):
                    entry.outcome = "running"
                elif claim in self._retried_by_key and any(each in WORKED for each in later):
                    entry.outcome = "repeated"
            if entry.settled_by:
                entry.people += (entry.settled_by.voter,)
            yield entry

    # Why it was allowed.

    def _start(self, moment: Moment, event: e.ToolStarted) -> None:
        thread, call = moment.before, moment.before.calls.by_id[event.call]
        self._note_doubt(call)
        if call.attempt and call.retry == "idempotent":
            self._retried_by_key.add(call.attempt.id)
        basis: Basis
        if call.cause in ("timed", "rollback"):
            done = list(self._attempts[call.undoes].values())
            # It has no attempt if a stalled worker took its claim back after others had put it in doubt.
            votes = done[-1].votes if done else self._votes_for(thread, thread.calls.by_id[call.undoes])
            basis = "timer" if call.cause == "timed" else "rollback"
        elif event.granted:
            basis, votes = "standing", self._standing(thread, call.id)
        else:
            votes = self._votes_for(thread, call)
            basis = event.unasked or ("votes" if _approvers(votes) else "unasked")
        if call.retry == "person":
            basis, votes = "votes", [*votes, *self._run_again[call.id]]
        self._attempts[call.id][event.id] = self._entry(moment, call, event.action, basis, votes)

    def _note_change_of_memory(self, moment: Moment, event: e.ToolFinished) -> None:
        """Of the built-in tools, only these two do something that outlasts the thread."""
        call = moment.before.calls.by_id[event.call]
        if call.proposal.name in CHANGE_MEMORY:
            action = call.action or Action(tool=call.proposal.name, arguments=call.given)
            votes = self._votes_for(moment.before, call)
            entry = self._entry(moment, call, action, "votes" if votes else "no_gate", votes)
            entry.outcome, entry.result = "ok", event.text
            self._attempts[call.id][event.id] = entry

    def _standing(self, thread: Thread, call_id: str) -> list[Vote]:
        """Return the vote that gave the standing approval of a call's tool."""
        grant = thread.approvals.grants.get(thread.calls.by_id[call_id].proposal.name)
        rows = thread.approvals.rows(grant.request) if grant else []
        given = [vote for row in rows for vote in self._votes[row.request.key] if vote.decision == "allow"]
        return [vote.model_copy(update={"decision": "standing"}) for vote in given[:1]]

    def _votes_for(self, thread: Thread, call: Call) -> list[Vote]:
        """Return the edits of a call, and then the approvals of each stage that saw it as it is."""
        request, last = call.approval or ("", 0)
        keys = [(request, revision) for revision in range(1, last + 1)]
        approvals: list[Vote] = []
        for key in keys:
            state = thread.approvals.requests[key]
            if state.request.policy.stage <= 1:  # The asking has begun again.
                approvals = []
            approvals += self._granted.get(key, [])
            if state.closure == "approved":
                approvals += (vote for vote in self._votes[key] if vote.decision in ("approve", "allow"))
        return [*(vote for key in keys for vote in self._votes[key] if vote.decision == "edit"), *approvals]

    def _entry(self, moment: Moment, call: Call, action: Action, basis: Basis, votes: list[Vote]) -> Entry:
        thread, requester = moment.before, call.requester
        asked = thread.approvals.requests[call.approval].request if call.approval else None
        account = action.runs_as and f"It used the account of {action.runs_as}."
        return Entry(
            at=moment.event.at,
            thread=thread.id,
            seq=moment.event.seq,
            people=(requester, *call.askers, *(vote.voter for vote in votes)),
            agent=call.agent or thread.agent,
            tool=action.tool,
            heading=action.title,
            arguments=action.arguments,
            requester=requester.id,
            requester_name=requester.name,
            requester_email=requester.email or "",
            allowed_by=basis,
            why=" ".join(filter(None, [_WHY.get(basis), *_in_words(votes), account])),
            approvers=_approvers(votes),
            votes=votes,
            hooks=list(self._hooks[call.id]),
            origins=asked.origins if asked else {},
            askers=[person.id for person in call.askers],
            conversation=thread.place.id,
            call=call.id,
            undoes=call.undoes,
        )

    # What came of it.

    def _report(self, call_id: str, claim: str, outcome: Outcome, text: str) -> None:
        """Note a tool's own word. It counts even if it came too late for the thread."""
        if (entry := self._attempts[call_id].get(claim)) and claim not in self._reported:
            self._reported.add(claim)
            entry.outcome, entry.result = outcome, text

    def _in_question(self, call_id: str) -> str:
        """Return the claim that a doubt is about: the latest that has not reported, or else the latest."""
        claims = list(reversed(self._attempts[call_id]))
        return next((claim for claim in claims if claim not in self._reported), claims[0] if claims else "")

    def _settle(self, call_id: str, **fields: Any) -> None:
        claim = self._in_question(call_id)
        if entry := self._attempts[call_id].get(claim):
            kept = ("outcome", "result") if claim in self._reported else ()
            for name, value in ({"settled_by": None} | fields).items():
                if name not in kept:
                    setattr(entry, name, value)

    def _close(self, state: RequestState) -> None:
        if state.request.kind != "doubt":
            return
        call_id, key = state.request.call, state.request.key
        verdicts = [vote for vote in self._votes[key] if vote.decision in _VERDICTS.values()]
        if state.closure == "expired":
            self._settle(call_id, settled="expired")
        elif state.deciders:
            confirmed = {"outcome": "confirmed"} if state.closure == "answered" else {}
            self._settle(call_id, settled=verdicts[-1].decision, settled_by=verdicts[-1], **confirmed)
            self._run_again[call_id] = verdicts

    def _note_doubt(self, call: Call) -> None:
        """Give an attempt that has no result the reason why it is in doubt."""
        entry = self._attempts[call.id].get(call.attempt.id) if call.attempt else None
        if entry and call.doubt and entry.outcome not in ("ok", "tool_error") and call.phase != "running":
            entry.result = call.doubt


actions: Report[Entry] = Report(_Reader)


def _vote(response: e.HumanResponse, person: Person, state: RequestState, decision: str) -> Vote:
    request = state.request
    return Vote(
        at=response.at,
        decision=_VERDICTS.get(decision, decision) if request.kind == "doubt" else decision,
        person=person.id,
        person_name=person.name,
        person_email=person.email or "",
        via=response.via,
        request=request.id,
        revision=request.revision,
        stage=request.policy.stage or 1,
        voter=person,
    )


def _approvers(votes: list[Vote]) -> list[str]:
    return list(dict.fromkeys(vote.person for vote in votes if vote.decision != "edit"))


def _in_words(votes: list[Vote]) -> Iterator[str]:
    stages: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for vote in votes:
        stages[_DID[vote.decision]][vote.stage].append(vote.voter.label)
    for did, voters in stages.items():
        yield f"{did} {', then '.join(listed(list(dict.fromkeys(names))) for names in voters.values())}."
