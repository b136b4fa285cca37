"""What a tool provides if its calls start jobs, which the runtime follows until they end."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal, Protocol

from sayso.core.calls.state import Job
from sayso.tools.context import Context, File


@dataclass(frozen=True, kw_only=True)
class JobContext(Context):
    """The `ctx` of such a tool."""

    context: str = ""
    """The other side's id for its exchange with this thread, if an earlier call was given one."""
    earlier_job: str = ""
    """The job of this call's last attempt, if a person has said to run it again."""


@dataclass(frozen=True)
class Report:
    """How a job stands. The tool returns the first one. Its words are a stranger's."""

    state: Literal["working", "asking", "blocked", "done", "failed", "refused", "cancelled", "lost"]
    text: str = ""
    files: tuple[File, ...] = ()
    job: str = ""
    context: str = ""
    question: str = ""
    """A key that changes with each new question."""

    @property
    def is_live(self) -> bool:
        return self.state in ("working", "asking", "blocked")


class Unreachable(Exception):
    """The other side gave no usable answer. The message is shown to people, and has none of its words."""


class Follower(Protocol):
    """Reaches the jobs of one tool. Each method may raise `Unreachable`."""

    @property
    def expires(self) -> timedelta:
        """How long a job may take."""

    async def look(self, job: Job) -> Report: ...

    async def answer(self, job: Job, context: str, key: str) -> None:
        """Send the job its answer, under an idempotency key."""

    async def cancel(self, job: Job) -> Report:
        """Ask for the job to be cancelled, and return how it then stands. This may be repeated."""
