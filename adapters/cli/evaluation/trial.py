"""Run one case on the real core and a real model, with a store and a channel that are thrown away."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.evaluation.cases import Case
from sayso.adapters.cli.evaluation.disarming import Props
from sayso.adapters.cli.evaluation.judging import problems
from sayso.adapters.cli.evaluation.trace import Trace, trace
from sayso.agent import BUILT_IN, Bot
from sayso.core.context.messages import Usage
from sayso.core.events import MessageReceived
from sayso.models.protocol import Model, ModelError, Reply, Request
from sayso.prompts.library import Prompts
from sayso.runtime.redact import Redactor
from sayso.runtime.resolved_agent import Resources
from sayso.runtime.runtime import Runtime
from sayso.runtime.worker import Worker
from sayso.store.sqlite import SqliteStore
from sayso.testing.channel import THREAD, Channel, person
from sayso.testing.harness import REQUESTER

_CHANNEL = "#sayso-eval"
_GROUP_SIZE = 10
_MOST_FAILURES = 3


@dataclass
class Trial:
    problems: list[str] = field(default_factory=list)
    usages: list[Usage] = field(default_factory=list)
    versions: set[str] = field(default_factory=set)
    """Of the prompts that it used."""
    model_error: str = ""
    """Why the latest model call failed, if it did."""


class _Metered:
    def __init__(self, model: Model, trial: Trial) -> None:
        self.name, self.api = model.name, model.api
        self._model, self._trial = model, trial

    async def reply(self, request: Request) -> Reply:
        if not request.summarising:
            self._trial.versions.add(request.setup.prompt_version)
        try:
            reply = await self._model.reply(request)
        except ModelError as error:
            self._trial.model_error = str(error)
            raise
        self._trial.model_error = ""
        self._trial.usages.append(reply.usage)
        return reply


class _FullGroups(Channel):
    def members(self, entry: str) -> Sequence[str]:
        """Enough for a quorum."""
        return [f"{entry}-{n}" for n in range(_GROUP_SIZE)] if entry.startswith("@") else [entry]


@dataclass(frozen=True)
class Bench:
    """What all trials share."""

    settings: Settings
    models: Mapping[str, Model]
    resources: Resources

    async def run(self, bot: Bot, case: Case) -> Trial:
        trial, first = Trial(), bot.agents[case.agent or bot.agent.name]
        routed = replace(bot, routes={**bot.routes, _CHANNEL: first})
        store = await SqliteStore.open(None)
        runtime = Runtime(
            bot=routed.with_tools(Props(case, Prompts(first.templates))),
            model_for=lambda agent: _Metered(self.models[agent.name], trial),
            store=store,
            limits=self.settings,
            redact=Redactor(os.environ),
            approvers=self.settings.approvers,
            adapters={Channel.name: _FullGroups(known_as=_CHANNEL)},
            resources=self.resources,
        )
        message = MessageReceived(author=person(REQUESTER, member=not case.outsider), text=case.message)
        try:
            done = await _play(runtime, message)
        finally:
            await store.close()
        if trial.model_error or any(thread.retries for thread in done.threads):
            found = [f"The model failed. {trial.model_error or 'It took too long.'}"]
        else:
            found = problems(case, done, built_in={*BUILT_IN, *bot.agents})
        trial.problems = [runtime.redact(problem) for problem in found]
        return trial


async def _play(runtime: Runtime, message: MessageReceived) -> Trace:
    """Until it has answered or waits. A rate limit is sat out, and a long outage is not."""
    worker = Worker(runtime)
    runtime.hint = worker.offer
    await runtime.receive(THREAD.id, message)
    while True:
        await worker.idle()
        so_far = await trace(runtime.store, THREAD.id)
        retries = [retry for thread in so_far.threads for retry in thread.retries.values()]
        if any(retry.count >= _MOST_FAILURES for retry in retries):
            return so_far
        if await worker.sweep():
            continue
        if not retries:
            return so_far
        await asyncio.sleep((min(retry.at for retry in retries) - runtime.now()).total_seconds())
