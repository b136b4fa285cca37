"""The harness: one conversation with an agent, driven from an ordinary test."""

import asyncio
from collections.abc import Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal, Self, TypeVar

from sayso.agent import Agent, Bot
from sayso.channels import attachments
from sayso.channels.protocol import DetailedPost
from sayso.core.approvals.requests import Decision, Kind, Policy, Request
from sayso.core.approvals.state import RequestState
from sayso.core.calls import undo as undoing
from sayso.core.context.messages import Message
from sayso.core.events import MessageReceived
from sayso.core.text import is_stop
from sayso.runtime import halting
from sayso.runtime.direct import ADMIN
from sayso.testing.channel import THREAD, Channel, person
from sayso.testing.deployment import Deployment, response
from sayso.testing.script import Call, Script, as_json
from sayso.tools.approval import approver_list
from sayso.tools.context import File
from sayso.tools.durations import duration

REQUESTER = "UREQUESTER"
T = TypeVar("T")
_UNDO = undoing.name_of("")


@dataclass(frozen=True, kw_only=True)
class OpenRequest:
    """A request that waits for a person, as a test sees it."""

    kind: Kind
    """What is asked, such as "approval" or "question"."""
    tool: str | None
    """The tool's name."""
    arguments: dict[str, Any]
    """The call's arguments."""
    preview: str
    """What the tool's `preview` said."""
    question: str | None
    """The question, if it is one."""
    by: tuple[str, ...]
    """Who may decide."""
    approved_by: tuple[str, ...]
    """Who has approved so far."""
    post_to: str | None
    """The channel for the card."""
    title: str = ""
    """The card's title."""
    reason: str = ""
    """Why it asks, unless that is the tool's own rule."""
    stage: int = 1
    """Which stage of approval this is."""
    origins: dict[str, str] = field(default_factory=dict)
    """Where each argument's value appears, in the card's words."""
    _request: Request = field(repr=False)


class Harness:
    """Runs the real core and loop in memory. Each method returns once the agent has nothing left to do.

    Wherever it takes `by`, that is a user id or an address, or "@group" for a group that is not in `groups`.
    A `request` is by default the oldest open one, with its whole batch. One that is named is decided alone.

    Args:
        app: An `Agent` or a `Bot`. One script serves all its agents.
        script: The model's turns in order: each an answer, a `Call`, or a list of them. Or a function from
            the messages to the next turn.
        approvers: As `SAYSO_APPROVERS`.
        groups: The members of each `@group`.
        channel: Where the conversation takes place, for `routes` and `allow`.
    """

    def __init__(
        self,
        app: Agent | Bot,
        *,
        script: Script = (),
        approvers: Sequence[str] = (),
        groups: Mapping[str, Sequence[str]] | None = None,
        channel: str = "#general",
    ) -> None:
        self._deployment = Deployment(script, approver_list(approvers), Channel(groups, known_as=channel))
        self._loop = asyncio.new_event_loop()
        self._run(self._deployment.open(_as_bot(app)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._run(self._deployment.close())
        self._loop.close()

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:  # An async test's own loop has this thread.
            with ThreadPoolExecutor(1) as other_thread:
                return other_thread.submit(self._loop.run_until_complete, work).result()
        return self._loop.run_until_complete(work)

    def say(self, text: str, *, by: str = REQUESTER, member: bool = True, files: Sequence[File] = ()) -> None:
        """Send a message to the agent, with any `files` attached. With `member=False`, as an outsider."""
        deployment, author = self._deployment, person(by, member=member)
        intent: Literal["stop", "ask"] = "stop" if is_stop(text) else "ask"
        kept = self._run(attachments.read_all(deployment.runtime.host, deployment.place.id, files))
        self._run(
            deployment.receive(MessageReceived(author=author, text=text, intent=intent, attachments=kept))
        )

    def approve(
        self,
        *,
        by: str = REQUESTER,
        request: OpenRequest | None = None,
        leave_out: Sequence[OpenRequest] = (),
    ) -> None:
        """Press Approve, or Run again. On a batch's card, `leave_out` has the rows to reject."""
        self._respond("approve", by, request, left_out=tuple(row._request.id for row in leave_out))

    def reject(self, *, by: str = REQUESTER, reason: str = "", request: OpenRequest | None = None) -> None:
        """Press Reject, or Give up."""
        self._respond("reject", by, request, text=reason)

    def confirm(self, *, by: str = REQUESTER, request: OpenRequest | None = None) -> None:
        """Press It happened."""
        self._respond("answer", by, request)

    def answer(self, text: str, *, by: str = REQUESTER, request: OpenRequest | None = None) -> None:
        """Answer a question."""
        self._respond("answer", by, request, text=text)

    def edit(
        self, changes: Mapping[str, Any], *, by: str = REQUESTER, request: OpenRequest | None = None
    ) -> None:
        """Press Edit, and change these arguments."""
        self._respond("edit", by, request, changes=as_json(changes))

    def allow(self, *, by: str = REQUESTER, request: OpenRequest | None = None) -> None:
        """Approve, and let the tool run unasked for the policy's `allow_for`."""
        self._respond("allow", by, request)

    def revoke(self, request: OpenRequest, *, by: str = REQUESTER) -> None:
        """End the standing approval that `allow` gave on this request."""
        self._run(self._deployment.receive(response(request._request, person(by), "revoke")))

    def undo(self, tool: str | None = None, *, by: str = REQUESTER) -> None:
        """Press Undo on the latest action that offers it, or on the latest such action of one tool."""
        offers = [
            asked
            for thread in self._deployment.family
            for asked in thread.approvals.requests.values()
            if (call := thread.calls.by_id.get(asked.request.call)) and undoing.offered(thread, call)
            if tool in (None, call.proposal.name)
        ]
        if not offers:
            raise AssertionError(f"No card has an Undo button. The last reply was: {self.reply!r}")
        latest = max(reversed(offers), key=lambda asked: asked.at)
        self._run(self._deployment.receive(response(latest.request, person(by), "undo")))

    def hand_over(self, note: str = "", *, by: str = REQUESTER) -> None:
        """Press Hand over."""
        nothing = Request(id="", revision=0, kind="handover", policy=Policy(by=()))
        self._run(self._deployment.receive(response(nothing, person(by), "hand_over", text=note)))

    def take(self, *, by: str) -> None:
        """Press Take it, on a hand-over's card."""
        self._respond("take", by, self._handover)

    def reply_as_staff(self, text: str, *, by: str) -> None:
        """Press Reply, on a hand-over's card, and send `text`."""
        self._run(self._deployment.receive(response(self._handover._request, person(by), "reply", text=text)))

    def hand_back(self, *, by: str) -> None:
        """Press Hand back, on a hand-over's card."""
        self._respond("answer", by, self._handover)

    @property
    def _handover(self) -> OpenRequest:
        for request in (request for request in self.requests if request.kind == "handover"):
            return request
        raise AssertionError(f"This has not been handed over. The last reply was: {self.reply!r}")

    def _respond(self, decision: Decision, by: str, request: OpenRequest | None, **content: Any) -> None:
        content["alone"] = bool(request and request._request.policy.batch and not content.get("left_out"))
        request = request or self.request
        buttons = [*request._request.choices, *request._request.extras] if request else []
        if request is None or decision not in (button.decision for button in buttons):
            raise AssertionError(f"No open request has that button. The last reply was: {self.reply!r}")
        self._run(self._deployment.receive(response(request._request, person(by), decision, **content)))

    def call_back(self, url: str, result: str = "", *, ok: bool = True) -> None:
        """Post to a tool's `ctx.callback_url`, as the job that it started would."""
        self._run(self._deployment.call_back(url, result, ok=ok))

    def halt(self, reason: str = "A test") -> None:
        """Halt all side effects, as `sayso halt` does."""
        self._run(halting.halt(self._deployment.runtime, ADMIN, reason, settle=0))

    def lift(self) -> None:
        """Lift the halt, and let what it held go on."""
        self._run(halting.lift(self._deployment.runtime, ADMIN))
        self._run(self._deployment.settle())

    def new_thread(self, *, channel: str = "#general", private: bool = False) -> None:
        """Switch to a new conversation with the same bot, which keeps its memory."""
        self._deployment.place = self._deployment.channel.open(channel, private=private)

    def advance(self, time: str | timedelta) -> None:
        """Move the clock by a duration such as "2d", firing each timer on the way."""
        self._run(self._deployment.advance(self._deployment.now + duration(time)))

    def restart(self, app: Agent | Bot | None = None) -> None:
        """Stop the worker and start another, as a deployment does, with new code if `app` is given."""
        self._run(self._deployment.restart(_as_bot(app) if app else None))

    @property
    def requests(self) -> list[OpenRequest]:
        """The open requests, oldest first, followed by those of child threads."""
        return [_described(asked) for thread in self._deployment.family for asked in thread.approvals.open]

    @property
    def request(self) -> OpenRequest | None:
        """The oldest open request, or None."""
        return next(iter(self.requests), None)

    @property
    def replies(self) -> list[str]:
        """Every answer and notice so far, including those shown to one person."""
        return [
            post.text for post in self._deployment.channel.posts.values() if not (post.card or _at_desk(post))
        ]

    @property
    def passed_on(self) -> list[str]:
        """What staff have been shown under a hand-over's card."""
        return [post.text for post in self._deployment.channel.posts.values() if _at_desk(post)]

    @property
    def reply(self) -> str | None:
        """The last answer or notice."""
        return next(reversed(self.replies), None)

    @property
    def ran(self) -> list[Call]:
        """The calls whose tool ran and returned."""
        return [call for call in self._deployment.ran if not call.tool.startswith(_UNDO)]

    @property
    def undone(self) -> list[Call]:
        """The calls whose undo ran and returned."""
        undos = (call for call in self._deployment.ran if call.tool.startswith(_UNDO))
        return [Call(call.tool.removeprefix(_UNDO), **call.arguments) for call in undos]

    @property
    def seen(self) -> Sequence[Message]:
        """The messages of the latest model call."""
        return self._deployment.model.seen

    @property
    def status(self) -> str:
        """The thread's status, such as "awaiting_human" or "done"."""
        return self._deployment.thread.status

    @property
    def output(self) -> Any:
        """The last run's answer, as the agent's `output` model read it."""
        run = self._deployment.thread.runs.current
        return run.output if run else None

    @property
    def events(self) -> list[dict[str, Any]]:
        """The log, as `sayso threads show --json` prints it."""
        return [event.model_dump(mode="json") for event in self._deployment.events]


def _at_desk(post: DetailedPost) -> bool:
    return bool(post.thread) and post.channel != THREAD.channel


def _as_bot(app: Agent | Bot) -> Bot:
    return app if isinstance(app, Bot) else Bot(app)


def _described(asked: RequestState) -> OpenRequest:
    request, action = asked.request, asked.request.action
    return OpenRequest(
        kind=request.kind,
        tool=action.tool if action else None,
        arguments=action.arguments if action else {},
        preview=action.preview if action else "",
        question=request.question.text if request.question else None,
        by=asked.by,
        approved_by=tuple(approver.id for approver in asked.approvers),
        post_to=request.policy.post_to,
        title=action.title if action else "",
        reason=request.detail,
        stage=request.policy.stage or 1,
        origins={name: origin.text for name, origin in request.origins.items()},
        _request=request,
    )
