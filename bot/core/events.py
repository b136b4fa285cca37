"""Every event that can be in a thread's log. These classes are the stored format."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from sayso.core.approvals.requests import Action, Closure, Decision, Policy, Request, RequestKey
from sayso.core.context.local_time import LocalTime
from sayso.core.context.messages import Attachment, Replay, ToolCall, Usage
from sayso.core.people import CONSOLE, DIRECT, Person, Place, via_of
from sayso.core.record import Record

_VERSION = 1
"""The `v` of every event, in formats 1 and 2 alike."""


class BaseEvent(Record):
    v: Literal[1] = 1
    id: str = ""
    """Chosen by the writer. The store drops a second event with the same id."""
    seq: int = 0
    """The position in the log, from 1. Set when the event is read."""
    at: datetime = datetime(1970, 1, 1, tzinfo=UTC)


# What people did. A channel appends these before it acknowledges anything.


class MessageReceived(BaseEvent):
    """Someone has written to the thread."""

    type: Literal["message_received"] = "message_received"
    author: Person
    text: str
    own_words: str | None = None
    """What the author typed, if the text also passes on someone else's words, as a forward does."""
    subject: str = ""
    intent: Literal["ask", "aside", "stop"] = "ask"
    """An aside is talk between other people: the model sees it, but is not called for it."""
    attachments: tuple[Attachment, ...] = ()
    origin: dict[str, str] = Field(default_factory=dict)
    """The adapter's own notes on where the message came from."""
    via: str = ""
    """The adapter that vouches for the author, where that is not the thread's own."""
    timezone: str = ""
    """Its author's, if it came with one: an IANA name, or an offset such as "+1300"."""


class MessageChanged(BaseEvent):
    """A message was edited or deleted."""

    type: Literal["message_changed"] = "message_changed"
    message: str
    """The id of the message, or of the remark."""
    text: str | None = None
    """None if it was deleted."""
    changed_at: datetime
    """By the channel's clock, since changes can arrive in any order."""
    own_words: str | None = None
    """As in `MessageReceived`."""
    embeds: tuple[Attachment, ...] | None = None
    """All of its embedded attachments as they now are, if the channel says."""
    edited: bool = True
    """False if its author did nothing, as when a link's preview arrives."""


class FeedbackGiven(BaseEvent):
    """Someone gave an answer a thumb up or down."""

    type: Literal["feedback_given"] = "feedback_given"
    author: Person
    attempt: str
    """The model call whose answer it is about."""
    helpful: bool


class HumanResponse(BaseEvent):
    """Someone has responded to a request, as with a vote. `admitted` says whether it counts."""

    type: Literal["human_response"] = "human_response"
    author: Person
    request: str
    revision: int
    decision: Decision
    text: str = ""
    own_words: str | None = None
    """For an answer, what its author typed, if the text also passes on someone else's words."""
    changes: dict[str, Any] = Field(default_factory=dict)
    """For an edit, the new values."""
    reply_to: Place
    """Where to tell the author if the response does not count."""
    left_out: tuple[str, ...] = ()
    """With an approval of a batch's card, the ids of the rows that are rejected instead."""
    alone: bool = False
    """It is about this one row of a batch, and not about the whole card."""
    always_answered: bool = False
    """If unclear, it is answered even if its author was asked before. Its channel must limit loops."""
    signed_in: bool = False
    """Its author signed in to the console. It keeps the vote from old workers, who would not look them up."""

    @property
    def via(self) -> str:
        """What it came through: the console, or else its adapter."""
        return via_of(self.reply_to)

    @property
    def is_by_token(self) -> bool:
        """Whether it is from the administrator or a program, whom no channel need look up."""
        return self.reply_to.adapter == DIRECT and (self.via != CONSOLE or self.author.is_shared)


class Remark(Record):
    """Something said before the thread's log began."""

    author: Person | None = None
    """None for the bot itself."""
    text: str
    id: str = ""
    own_words: str | None = None
    """What the author typed, if the text also passes on someone else's words."""
    thread: str = ""
    """The thread in which the bot said it. It is not stored: it is looked up, to give `untrusted`."""
    untrusted: bool = False
    """The bot said it after reading untrusted text."""
    attachments: tuple[Attachment, ...] = ()
    file_ids: tuple[str, ...] = ()
    """The channel's ids for the first attachments. They are not stored: they are used to fetch those."""


class Admitted(BaseEvent):
    """What the channel knows about a waiting message or response, which now takes effect."""

    type: Literal["admitted"] = "admitted"
    of: int
    person: Person
    roles: tuple[str, ...] = ()
    """The entries of the request's `by` that the channel matched to this person, such as groups."""
    agent: str = ""
    answers: str = ""
    """The child thread whose question the message answers."""
    advising: bool = False
    """The thread is about another thread's card, and may only look things up."""
    may_self_approve: bool = False
    exposed: bool = False
    """Outsiders can read the thread."""
    relayed: bool = False
    """Staff cannot see the thread, as with email, so cards show it to them and let them reply."""
    venue: str = ""
    """Names all the threads that have the same readers, such as a channel's. Memories are confined by it."""
    public: bool = False
    """Every member may read the thread."""
    draft_policy: Policy | None = None
    """Who must approve each answer before it is sent."""
    earlier: tuple[Remark, ...] = ()
    attachments: tuple[Attachment, ...] | None = None
    """The message's files, if they were fetched or read after it was acknowledged."""
    refusal: str = ""
    """Why it does not count, in words for its author."""
    rows: tuple[str, ...] = ()
    """For a response to a batch's card, the ids of the rows for which it counts."""
    local: LocalTime | None = None
    """When a message came, by its author's clock."""
    bot: Literal["", "answered", "unanswered"] = ""
    """Set if another bot wrote the message. An unanswered one is an aside, and the bot is no reader."""


# The model, and what it is shown.


class Excerpt(Record):
    """The start of the history, for the model to summarise."""

    entries: int
    chars: int


class ModelStarted(BaseEvent):
    """The claim on a model call. Its id names the attempt."""

    type: Literal["model_started"] = "model_started"
    seen: int
    setup: str
    """The digest under which the `Setup` is stored."""
    body: str
    """The digest of the request, to check a rebuilt one against."""
    summarising: Excerpt | None = None
    watched: bool = False
    """A hook wants to hear how the run ends."""
    now: LocalTime | None = None
    """The present time, if this request tells it."""


class ModelReplied(BaseEvent):
    """The model has answered, or proposed tool calls."""

    type: Literal["model_replied"] = "model_replied"
    attempt: str
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    read_only: tuple[str, ...] = ()
    """The ids of the calls that may run side by side."""
    replay: Replay | None = None
    usage: Usage = Usage()
    cut_off: bool = False
    output: Any = None
    """The text as the agent's `output` model read it."""
    invalid: str = ""
    """Why that model refused it, or why else it is no answer."""
    follow_up: str = ""
    """What the model is asked to do before the run ends, such as by a hook."""
    excess: str = ""
    """What the model is told of the calls that were past the limit for one reply."""
    stop_on_failure: bool = False
    """If one of its side effects does not succeed, those of other tools that come after it are skipped."""

    @property
    def is_sent_back(self) -> bool:
        return bool(self.invalid or self.follow_up)


class Trimmed(BaseEvent):
    """From here on, the model sees old results shortened and old images removed."""

    type: Literal["trimmed"] = "trimmed"
    chars: int | None = None
    """As a last resort, how much is left of each text that is new."""


class Summarised(BaseEvent):
    """From here on, the model sees this summary in place of the start of the history."""

    type: Literal["summarised"] = "summarised"
    attempt: str
    text: str
    usage: Usage = Usage()


class Pruned(BaseEvent):
    """From here on, workers hold nothing of the old, settled part of the thread. The log keeps it all."""

    type: Literal["pruned"] = "pruned"


HookPoint = Literal["before_model", "before_tool", "after_tool", "follow_up", "after_turn"]


class HookRan(BaseEvent):
    """One of the app's hooks has run, and this is what it decided."""

    type: Literal["hook_ran"] = "hook_ran"
    point: HookPoint
    name: str
    subject: str = ""
    """The id of the call, or of the run."""
    decision: Literal["pass", "steer", "veto", "replace", "handover", "failed"] = "pass"
    text: str = ""


# Tool calls.


Status = Literal[
    "ok",
    "confirmed",
    "tool_error",
    "invalid_arguments",
    "unknown_tool",
    "exception",
    "timeout",
    "no_approver",
    "rejected",
    "expired",
    "withdrawn",
    "cancelled",
    "duplicate",
    "read_only",
    "unanswered",
    "ask_in_answer",
    "nothing_to_withdraw",
    "vetoed",
    "not_allowed",
    "busy",
    "stopped",
    "unfinished",
    "woke",
    "unknown",
    "unavailable",
    "over_limit",
    "skipped",
    "not_signed_in",
]


class ToolCleared(BaseEvent):
    """The call needs no approval, and waits for an earlier side effect."""

    type: Literal["tool_cleared"] = "tool_cleared"
    call: str
    action: Action


Unasked = Literal["", "no_gate", "threshold", "limit"]


class ToolStarted(BaseEvent):
    """The claim on running a tool. Its id names the attempt."""

    type: Literal["tool_started"] = "tool_started"
    call: str
    action: Action
    deadline: datetime
    read_only: bool = False
    recoverable: bool = False
    """The tool is idempotent or can reconcile, so a doubt may be settled without a person."""
    granted: str = ""
    """The request whose standing approval it runs on."""
    callback: str = ""
    """The digest of the token in its callback URL."""
    reserved: tuple[str, ...] = ()
    """The ledgers of the limits that it counts towards."""
    untrusted: bool = False
    """Its result may hold a stranger's words, whatever becomes of the tool."""
    unasked: Unasked = ""
    """Why this side effect needs no approval. Older logs do not say."""
    starts_job: bool = False
    """What it starts can be followed, and cancelled."""


class ToolFinished(BaseEvent):
    """A call has ended, whether or not it ran."""

    type: Literal["tool_finished"] = "tool_finished"
    call: str
    attempt: str = ""
    """Empty when the call ended without running."""
    status: Status
    text: str = ""
    files: tuple[Attachment, ...] = ()
    memories: tuple[str, ...] = ()
    """The ids of the entries that it read, wrote or deleted."""
    overtaken: bool = False
    """The call only reads, so this result counts although another worker had taken it over."""
    reconciled: bool = False
    """It is what `reconcile` found, and not the attempt's own report."""
    untrusted: bool = False
    """It may hold a shared file's text, or a memory made after untrusted text that nobody reviewed."""
    context: str = ""
    """As in `ToolPending`, for a job that was over at once."""


class ToolPending(BaseEvent):
    """The tool has started outside work, which is to call back or to be followed."""

    type: Literal["tool_pending"] = "tool_pending"
    call: str
    attempt: str
    text: str
    until: datetime
    job: str = ""
    """The id by which the work is followed."""
    context: str = ""
    """The other side's id for its exchange with this thread, which the tool's next call continues."""


JobChange = Literal[
    "working",
    "blocked",  # It waits for a sign-in or an approval on its own side.
    "asked",
    "answering",  # The claim on sending it a person's answer.
    "reached",  # It answers again after an outage.
    "withdrawn",
    "unanswered",  # Nobody could be asked its question.
    "uncancelled",  # It has refused to be cancelled.
]


class JobChanged(BaseEvent):
    """The outside work of a pending call has changed its state."""

    type: Literal["job_changed"] = "job_changed"
    call: str
    change: JobChange
    text: str = ""
    """The job's own words."""
    key: str = ""
    """Tells its question from the next."""


class CalledBack(BaseEvent):
    """The outside work of a pending call has reported its outcome."""

    type: Literal["called_back"] = "called_back"
    call: str
    ok: bool = True
    text: str = ""


class SleepStarted(BaseEvent):
    """The run waits until a time, or until someone writes."""

    type: Literal["sleep_started"] = "sleep_started"
    call: str
    until: datetime


class SignInAsked(BaseEvent):
    """The call uses a person's own account at a server, and waits until they have signed in there."""

    type: Literal["sign_in_asked"] = "sign_in_asked"
    call: str
    attempt: str = ""
    """The claim that is taken back, because the server refused the token and did nothing."""
    server: str
    ticket: str
    """Names the sign-in that it waits for."""
    until: datetime
    place: Place | None = None
    """Where the link goes. None if another call has just sent it."""
    link: str = ""
    """It works only for that person, once they have signed in to the console."""


class SignedIn(BaseEvent):
    """The sign-in that a call waits for has been made."""

    type: Literal["signed_in"] = "signed_in"
    ticket: str


class ToolInDoubt(BaseEvent):
    """An attempt at a side effect has no known outcome."""

    type: Literal["tool_in_doubt"] = "tool_in_doubt"
    call: str
    attempt: str
    reason: str
    still_running: bool = False


class RetryAllowed(BaseEvent):
    """A call in doubt may run again with nobody asked."""

    type: Literal["retry_allowed"] = "retry_allowed"
    call: str
    because: Literal["idempotent", "not_happened"]


class UndoOpened(BaseEvent):
    """An action is to be undone unasked. A person's own wish for that is a `HumanResponse`."""

    type: Literal["undo_opened"] = "undo_opened"
    call: str
    cause: Literal["timed", "rollback"]


class RollbackStarted(BaseEvent):
    """All that this thread has done is to be undone, in reverse, because a pipeline has failed."""

    type: Literal["rollback_started"] = "rollback_started"
    call: str = ""
    """The parent thread's undo that waits for this. Empty in the failed pipeline's own thread."""
    reason: str = ""


class RollbackEnded(BaseEvent):
    """The rollback has nothing more to undo."""

    type: Literal["rollback_ended"] = "rollback_ended"


# Work that passes between agents.


class HandedOff(BaseEvent):
    """Another agent takes the thread over."""

    type: Literal["handed_off"] = "handed_off"
    call: str
    to: str
    reason: str
    context: str


class AgentReplaced(BaseEvent):
    """The app no longer has the thread's agent, so the one that its place is routed to takes over."""

    type: Literal["agent_replaced"] = "agent_replaced"
    by: str


class Spend(Record):
    steps: int = 0
    tokens: int = 0
    usd: float = 0.0


class Assignment(Record):
    agent: str
    task: str = ""
    inputs: dict[str, Any] = Field(default_factory=dict)
    """A pipeline's arguments."""


class ChildStarted(BaseEvent):
    """A call has given a task to an agent or a pipeline, in a child thread."""

    type: Literal["child_started"] = "child_started"
    call: str
    action: Action
    child: str
    assignment: Assignment


class Delegated(BaseEvent):
    """A child thread's first event: its task, and all that it inherits."""

    type: Literal["delegated"] = "delegated"
    parent: str
    call: str
    assignment: Assignment
    place: Place
    payer: str
    """The agent whose budget it spends from."""
    caller: str = ""
    """The nearest agent above it that is no pipeline."""
    spent: Spend
    requester: Person
    askers: tuple[Person, ...]
    goal: str
    last_message: MessageReceived | None = None
    conversation: tuple[Remark, ...] = ()
    """For cards, where approvers cannot see the thread. The model is not shown it."""
    files: tuple[Attachment, ...] = ()
    """What people had shared, for its tools. The model is not shown them."""
    may_self_approve: bool = False
    outsider: bool = False
    exposed: bool = False
    relayed: bool = False
    venue: str = ""
    public: bool = False
    draft_policy: Policy | None = None
    timezone: str = ""


class OutsiderJoined(BaseEvent):
    """An outsider has written in the parent thread, or can now read it."""

    type: Literal["outsider_joined"] = "outsider_joined"
    has_written: bool
    can_read: bool


Awaiting = Literal["", "here", "elsewhere"]
"""Whether a person has been asked something, and if so whether it was in the conversation itself."""


class ChildWaiting(BaseEvent):
    """A child thread has begun or ceased to wait for a person."""

    type: Literal["child_waiting"] = "child_waiting"
    call: str
    awaiting: Awaiting = ""


class Overheard(BaseEvent):
    """Something was said in a related thread, in a conversation that staff see only on cards."""

    type: Literal["overheard"] = "overheard"
    author: Person | None = None
    """None for a reply that staff wrote."""
    text: str


class ChildFinished(BaseEvent):
    """A child thread has ended its task."""

    type: Literal["child_finished"] = "child_finished"
    call: str
    ok: bool
    text: str
    files: tuple[Attachment, ...] = ()
    steps: int
    usage: Usage
    renewed: bool = False
    """A person granted it the shared budget again, so its parent need not ask too."""
    fell_short: bool = False
    """One of its side effects did not succeed, whatever its answer says."""
    undoable: bool = False
    """It has done something that a rollback could undo."""
    in_doubt: bool = False
    """It, or a child of its own, has left an action in doubt."""


class StageChosen(BaseEvent):
    """A pipeline's code has taken the turn that a model would."""

    type: Literal["stage_chosen"] = "stage_chosen"
    call: ToolCall | None = None
    """None once there is no further stage."""
    read_only: bool = False
    text: str = ""


# Requests to people.


class HumanRequested(BaseEvent):
    """A request to a person is opened, or has a new revision."""

    type: Literal["human_requested"] = "human_requested"
    request: Request
    places: tuple[Place, ...]
    here: bool = False
    """One of them is the thread's own. That is recorded, since a fork has another."""
    added: tuple[str, ...] = ()
    """The approvers that an earlier revision had escalated to."""
    unrouted: tuple[str, ...] = ()
    """The channels that may have more approvers to send it to."""


class Batched(BaseEvent):
    """These requests are the rows of one card, which is now posted. No row joins it later."""

    type: Literal["batched"] = "batched"
    rows: tuple[RequestKey, ...]


class CardRouted(BaseEvent):
    """One of a request's unrouted channels has named the further places for its card."""

    type: Literal["card_routed"] = "card_routed"
    request: str
    revision: int
    channel: str
    places: tuple[Place, ...] = ()


class Reminded(BaseEvent):
    """The approvers of an open request are due a reminder."""

    type: Literal["reminded"] = "reminded"
    request: str
    revision: int


class Escalated(BaseEvent):
    """A request has waited too long, and has more approvers now."""

    type: Literal["escalated"] = "escalated"
    request: str
    revision: int
    added: tuple[str, ...]
    places: tuple[Place, ...]
    unrouted: tuple[str, ...] = ()


class GrantEnded(BaseEvent):
    """A standing approval has run out."""

    type: Literal["grant_ended"] = "grant_ended"
    request: str
    revision: int


class DraftDropped(BaseEvent):
    """A draft answer is dropped, because nobody could be asked to approve it."""

    type: Literal["draft_dropped"] = "draft_dropped"
    draft: int


class HandoverAsked(BaseEvent):
    """The conversation is to go to staff: at the model's `call`, at a member's wish, or else by a rule."""

    type: Literal["handover_asked"] = "handover_asked"
    summary: str = ""
    call: str = ""
    by: Person | None = None
    reply_to: Place | None = None
    """Where to tell that member if it cannot be done."""


class HandoverDropped(BaseEvent):
    """No staff could be reached, so the bot keeps the conversation."""

    type: Literal["handover_dropped"] = "handover_dropped"
    reason: str = ""


class RequestClosed(BaseEvent):
    """A revision of a request has ended, as by a quorum, a rejection or its expiry."""

    type: Literal["request_closed"] = "request_closed"
    request: str
    revision: int
    closure: Closure


# Sending.


class SendStarted(BaseEvent):
    """The claim on one send. Without its outcome, the next sender looks for the message first."""

    type: Literal["send_started"] = "send_started"
    delivery: str


class MessageSent(BaseEvent):
    """A channel has taken a message or a card."""

    type: Literal["message_sent"] = "message_sent"
    delivery: str
    part: int = 0
    ref: str = ""
    """The adapter's handle on the message."""
    more: bool = False
    drawn: str = ""
    """For a card, the state that it now shows."""


class Diverted(BaseEvent):
    """A notice from this thread or a child goes to the staff who hold the conversation, and not into it."""

    type: Literal["diverted"] = "diverted"
    text: str


# What operators, other programs and the clock do to a thread.


class Paused(BaseEvent):
    """An operator has paused the thread."""

    type: Literal["paused"] = "paused"
    author: Person
    text: str = ""
    via: str = ""
    """What its author used, such as the console. It is empty if a parent thread has passed it on."""


class Resumed(BaseEvent):
    """An operator has ended the pause."""

    type: Literal["resumed"] = "resumed"
    author: Person
    via: str = ""


class Halt(Record):
    """An operator's order that no side effect may start, in any thread."""

    id: str
    by: Person
    reason: str
    at: datetime


class Held(BaseEvent):
    """Something would start, and must wait until a halt is lifted."""

    type: Literal["held"] = "held"
    halt: Halt
    call: str = ""
    """Empty if what waits is a child's call, or the approval of another program's request."""
    action: Action | None = None
    attempt: str = ""
    """The claim that is taken back, because the halt was seen only after it."""


class HaltLifted(BaseEvent):
    """The halt that held the thread is over."""

    type: Literal["halt_lifted"] = "halt_lifted"


class Forked(BaseEvent):
    """The events before this one were copied from another thread."""

    type: Literal["forked"] = "forked"
    author: Person
    of: str
    via: str = ""
    untrusted: bool = False
    """The original is a child whose parents had read untrusted text. A fork has no parents to look at."""
    unjudged: bool = False
    """The original is a child, and the copy was made without its parents' logs or the app's declarations."""


class Triggered(BaseEvent):
    """Post `text` at `place`, and start a thread under it with `message`. A log's later ones join that."""

    type: Literal["triggered"] = "triggered"
    text: str
    place: Place
    message: MessageReceived
    keyed: bool = False
    """Its log is a `thread_key`'s. It keeps the log from old workers, who would start a thread for each."""


class ApprovalAsked(BaseEvent):
    """Another program wants a decision. No model and no tool is involved."""

    type: Literal["approval_asked"] = "approval_asked"
    author: Person
    request: str
    action: Action
    policy: Policy


class ProgramCalled(BaseEvent):
    """Another program calls a tool, or asks under a named policy. The call is gated as a model's would be."""

    type: Literal["program_called"] = "program_called"
    author: Person
    on_behalf_of: Person | None = None
    """Whom the program says that it acts for. That can only bar them from voting."""
    agent: str
    call: ToolCall
    read_only: bool = False
    request: str
    """The id that its approval gets, if it needs one."""
    title: str = ""
    """What the program would do. Only a request under a policy has one."""
    editable: bool = True
    """The program can act on arguments that an approver has changed."""
    untrusted: str = ""
    """Names the untrusted text that the program has lately been given."""
    repeats_unknown: bool = False
    """An identical call of the program's was given up in doubt, and none has worked since."""

    @property
    def is_request(self) -> bool:
        """Whether the program itself acts, once it hears that the call has run."""
        return bool(self.title)


# Failures.


StepKind = Literal[
    "admit", "record", "model", "call", "draft", "handover", "route", "escalate", "hook", "send"
]


class StepFailed(BaseEvent):
    """A step has failed. This says when it is tried again, if it is."""

    type: Literal["error"] = "error"
    step: StepKind
    subject: str = ""
    attempt: str = ""
    fault: str
    message: str
    retry_at: datetime | None = None
    """None when waiting will not help."""
    window: int = 0
    """After an overflow, the tokens that the model's context is taken to hold."""
    announce: bool = False
    """The step has been stuck for long enough that people must be told."""


class WorkerLost(BaseEvent):
    """The last worker left without finishing. Whatever it had claimed has no outcome."""

    type: Literal["worker_lost"] = "worker_lost"


class RunFailed(BaseEvent):
    """The run cannot go on."""

    type: Literal["run_failed"] = "run_failed"
    cause: Literal["budget", "daily_budget", "errors", "crashes", "stage"]
    detail: str


# The union of them all, and its encoding.

Inbound = MessageReceived | HumanResponse
Event = (
    MessageReceived
    | MessageChanged
    | FeedbackGiven
    | HumanResponse
    | Admitted
    | ModelStarted
    | ModelReplied
    | Trimmed
    | Summarised
    | Pruned
    | HookRan
    | ToolCleared
    | ToolStarted
    | ToolFinished
    | ToolPending
    | JobChanged
    | CalledBack
    | SleepStarted
    | SignInAsked
    | SignedIn
    | ToolInDoubt
    | RetryAllowed
    | UndoOpened
    | RollbackStarted
    | RollbackEnded
    | HandedOff
    | AgentReplaced
    | ChildStarted
    | Delegated
    | OutsiderJoined
    | Overheard
    | ChildWaiting
    | ChildFinished
    | StageChosen
    | HumanRequested
    | Batched
    | CardRouted
    | Reminded
    | Escalated
    | GrantEnded
    | DraftDropped
    | HandoverAsked
    | HandoverDropped
    | RequestClosed
    | SendStarted
    | MessageSent
    | Diverted
    | Paused
    | Resumed
    | Held
    | HaltLifted
    | Forked
    | Triggered
    | ApprovalAsked
    | ProgramCalled
    | StepFailed
    | WorkerLost
    | RunFailed
)

_CODEC: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="type")])


class UnreadableEvent(Exception):
    """The log holds an event, field or version that this release does not know."""


def dump(event: Event) -> str:
    fields = event.model_dump_json(exclude_defaults=True, exclude={"seq"})
    return f'{{"v":{_VERSION},"type":"{event.type}"{"," if fields != "{}" else ""}{fields[1:]}'


def load(data: str | bytes, seq: int) -> Event:
    try:
        event = _CODEC.validate_json(data)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        where = ".".join(map(str, first["loc"])) or "type"
        raise UnreadableEvent(
            f"This release cannot read event {seq} ({where}: {first['type']}); upgrade Sayso."
        ) from None
    vars(event)["seq"] = seq  # Nobody else has it yet, and a copy would cost as much as reading it.
    return event
