"""The routes' parameters, bodies and results. The OpenAPI document is made from these and the snapshots."""

from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictBool, StrictInt

from sayso.core.addresses import is_group
from sayso.core.events import Event, Halt
from sayso.core.snapshot import RequestSnapshot, Snapshot
from sayso.core.thread import ThreadStatus
from sayso.tools.approval import approver_list
from sayso.tools.durations import duration

LONGEST_WAIT = 55
"""In seconds. Proxies commonly give up on a silent connection after a minute."""


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is blank")
    return text


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _a_duration(text: str) -> str:
    duration(text)
    return text


def _approvers(entries: str | list[str]) -> list[str]:
    return list(approver_list(entries))


def _one_person(text: str) -> str:
    with suppress(ValueError):
        if len(named := approver_list([text])) == 1 and not is_group(named[0]):
            return named[0]
    raise ValueError("it must be one person's address, such as dana@example.com, or their Slack user id")


Text = Annotated[str, AfterValidator(_not_blank)]
Duration = Annotated[str, AfterValidator(_a_duration), Field(examples=["90m", "7d"])]
Approvers = Annotated[
    list[str] | str,
    AfterValidator(_approvers),
    Field(description="Slack user ids, `@group` handles and addresses: a list, or with commas between."),
]
Seq = Annotated[int, Field(ge=0, lt=2**53)]
Unreadable = Annotated[list[str], Field(description="The threads of this page that could not be read.")]


class Input(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


# Parameters. A field is in the path if the route names it, in a header if it has an alias, else in the query.


class Keyed(Input):
    key: str = Field(
        default="",
        alias="Idempotency-Key",
        max_length=255,
        description="Calls with the same key are one call, so it is safe to repeat.",
    )


class Identified(Input):
    id: str


class KeyedIdentified(Keyed, Identified):
    pass


class Awaited(Identified):
    wait: float = Field(default=0, ge=0, description=f"Seconds to wait. It stops at {LONGEST_WAIT}.")


class EventRange(Identified):
    after: Seq = Field(default=0, description="Only events with a higher `seq`.")
    limit: int = Field(default=100, ge=1, le=1000, description="The most events, up to 1,000.")
    last_seen: Seq = Field(default=0, alias="Last-Event-ID", description="As `after`, and wins over it.")
    accept: str = Field(default="", alias="Accept")


class Paged(Input):
    after: str = Field(default="", description="The `next` of the page before.")
    limit: int = Field(default=50, ge=1, le=100, description="The size of a page, up to 100.")


class ThreadFilter(Paged):
    status: ThreadStatus | None = Field(default=None, description="Only threads with this status.")


class Callback(Input):
    thread: str
    token: str


# Bodies.


class Message(Input):
    text: Text = Field(description="The message.")


class Launch(Message):
    agent: str | None = Field(default=None, description="The name of one of the app's agents.")


class Pause(Input):
    reason: str = Field(default="", description="Why, for the log.")


class HandOver(Input):
    note: str = Field(default="", description="What the staff should know.")


class Fork(Input):
    at: StrictInt | None = Field(default=None, ge=1, description="The last `seq` to copy. By default, all.")


class Undo(Input):
    call: str = Field(description="The `call` of an entry in the thread's `undoable`.")


class Escalation(Input):
    after: Duration
    to: Approvers


class Ask(Input):
    title: Annotated[Text, AfterValidator(_one_line)] = Field(max_length=200, description="One line.")
    details: dict[str, Any] | str = Field(default="", description="The card shows all of it.")
    policy: str | None = Field(default=None, description="The server's named policy, which says who decides.")
    on_behalf_of: Annotated[str, AfterValidator(_one_person)] | None = Field(
        default=None, description="With `policy`: the address or Slack id of the person for whom you ask."
    )
    editable: StrictBool = Field(
        default=True, description="With `policy`: false if you cannot apply an edit."
    )
    by: Approvers = []
    post_to: str | None = Field(
        default=None,
        pattern=r"^#?[^\s:#]{1,80}$",
        description="A Slack channel. By default, approvers get DMs.",
    )
    quorum: StrictInt = Field(default=1, ge=1, description="How many people must approve.")
    expires: Duration = Field(default="7d", description="How long it stays open.")
    remind: Duration | None = Field(default=None, description="How often to remind the approvers.")
    escalate: Escalation | None = Field(
        default=None, description='Adds approvers: `{"after": "4h", "to": ["@directors"]}`.'
    )


class Response(Input):
    decision: Literal["approve", "reject", "answer", "take", "reply"] = Field(
        description="A hand-over takes `take`, `reply`, and `answer`, which hands it back."
    )
    revision: StrictInt = Field(ge=1, description="The revision that was read. Any other is refused.")
    text: str = Field(default="", description="The answer, the reply, or the reason for a rejection.")


class Report(BaseModel):
    """What a callback's body says about the job, where it is a JSON object."""

    model_config = ConfigDict(extra="allow")

    ok: StrictBool = True
    text: Any = ""


# Results.


class EventPage(BaseModel):
    events: list[Annotated[Event, Field(discriminator="type")]]
    next: int | None = Field(description="The `after` of the next page, if there are more now.")


class ThreadPage(BaseModel):
    threads: list[Snapshot]
    next: str | None
    unreadable: Unreadable = []


class RequestPage(BaseModel):
    requests: list[RequestSnapshot]
    next: str | None
    unreadable: Unreadable = []


class HaltStatus(BaseModel):
    halt: Halt | None = Field(description="Null unless all side effects are halted.")


class Received(BaseModel):
    ok: bool = Field(description="Whether the job was taken to have succeeded.")
