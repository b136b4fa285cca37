"""Run every case under each prompt."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from sayso.adapters.app.models import endpoint, require_models
from sayso.adapters.app.settings import Settings
from sayso.adapters.app.toml.validation import ConfigError, KeyPath, read_text, suggestion
from sayso.adapters.cli.evaluation.cases import Case, read_cases
from sayso.adapters.cli.evaluation.scores import Score, Trial, matches, problems
from sayso.adapters.cli.evaluation.trace import Trace, trace
from sayso.agent import BUILT_IN, Agent, Bot
from sayso.core import record
from sayso.core.context.messages import Api, Dialect
from sayso.core.events import MessageReceived
from sayso.errors import SetupError
from sayso.models.protocol import ModelClient, ModelError, Reply, Request
from sayso.prompts.library import Prompts
from sayso.runtime.redact import Redactor
from sayso.runtime.resolved_agent import Resources, open_resources
from sayso.runtime.runtime import Runtime
from sayso.runtime.worker import Worker
from sayso.store.sqlite import SqliteStore
from sayso.testing.channel import THREAD, Channel, person
from sayso.testing.harness import REQUESTER
from sayso.tools import user_code
from sayso.tools.context import ToolError
from sayso.tools.hooks import Hooks
from sayso.tools.limit import Limit
from sayso.tools.tool import Tool

_CONCURRENT_TRIALS = 4
_CHANNEL = "#sayso-eval"
_GROUP_SIZE = 10
_MAX_FAILURES = 3


async def run_cases(
    bot: Bot, settings: Settings, path: Path, *, against: Path | None, repeat: int
) -> list[Score]:
    cases, own = read_cases(path), without_effects(bot)
    variants = [("app", own), *([(str(against), without_effects(bot, against))] if against else [])]
    require_models(own, settings)
    async with AsyncExitStack() as stack:
        models = {name: endpoint(agent, settings) for name, agent in own.agents.items()}
        for model in models.values():
            stack.push_async_callback(model.close)
        resources = await stack.enter_async_context(open_resources(own))
        try:
            _check_names(cases, own, resources)
        except ConfigError as error:
            raise SetupError(error.describe(path)) from None
        slots = asyncio.Semaphore(_CONCURRENT_TRIALS)

        async def run(variant: Bot, case: Case) -> Trial:
            async with slots:
                return await _run_trial(variant, case, settings, models, resources)

        scores = []
        for name, variant in variants:
            runs = (asyncio.gather(*(run(variant, case) for _ in range(repeat))) for case in cases)
            scores.append(Score.of(name, cases, await asyncio.gather(*runs)))
        return scores


def _check_names(cases: Sequence[Case], bot: Bot, resources: Resources) -> None:
    """Check that every agent and tool that the cases name exists, before any money is spent."""
    tools = sorted({*BUILT_IN, *_tool_names(bot, resources)})
    agents = [name for name, agent in bot.agents.items() if agent.takes_messages]
    for index, case in enumerate(cases):
        if case.agent and case.agent not in agents:
            raise ConfigError(
                (index, "agent"), f"the app has no such agent. {suggestion(case.agent, agents)}"
            )
        named: Mapping[KeyPath, str] = {
            **{(index, "calls", n, "tool"): call.tool for n, call in enumerate(case.calls or ())},
            **{(index, "results", name): name for name in case.results},
        }
        for key, name in named.items():
            if name not in tools:
                raise ConfigError(key, f"the app has no tool {name}. {suggestion(name, tools)}")


def _tool_names(bot: Bot, resources: Resources) -> list[str]:
    names = []
    for agent in bot.agents.values():
        names += agent.tool_names
        for toolset in agent.toolsets:
            if (listed := resources.toolsets[id(toolset)].tools) is None:
                raise SetupError(f"{toolset.name} did not list its tools: check its server.")
            names += [tool.name for tool in listed]
    return names


class _MeteredModel:
    def __init__(self, model: ModelClient, trial: Trial) -> None:
        self.name, self._model, self._trial = model.name, model, trial

    @property
    def api(self) -> Api:
        return self._model.api

    @property
    def dialect(self) -> Dialect:
        return self._model.dialect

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
        """Give every group enough members to meet a quorum."""
        return [f"{entry}-{n}" for n in range(_GROUP_SIZE)] if entry.startswith("@") else [entry]


async def _run_trial(
    bot: Bot, case: Case, settings: Settings, models: Mapping[str, ModelClient], resources: Resources
) -> Trial:
    """Run one case once, on a store of its own, and judge what the agent did."""
    trial, first = Trial(), bot.agents[case.agent or bot.agent.name]
    routed = replace(bot, routes={**bot.routes, _CHANNEL: first})
    store = await SqliteStore.open(None)
    runtime = Runtime(
        bot=routed.with_tools(ToolStubs(case, Prompts(first.templates))),
        model_for=lambda agent: _MeteredModel(models[agent.name], trial),
        store=store,
        limits=settings,
        redact=Redactor(os.environ, bot.model_secrets),
        approvers=settings.approvers,
        adapters={Channel.name: _FullGroups(known_as=_CHANNEL)},
        resources=resources,
    )
    message = MessageReceived(author=person(REQUESTER, member=not case.outsider), text=case.message)
    try:
        done = await _run_until_idle(runtime, message)
    finally:
        await store.close()
    if trial.model_error or any(thread.failures.retries for thread in done.threads):
        found = [f"The model failed. {trial.model_error or 'It took too long.'}"]
    else:
        found = problems(case, done, built_in={*BUILT_IN, *bot.agents})
    trial.problems = [runtime.redact(problem) for problem in found]
    return trial


async def _run_until_idle(runtime: Runtime, message: MessageReceived) -> Trace:
    """Run until the agent has answered or is waiting. It waits out a rate limit, but not a long outage."""
    worker = Worker(runtime)
    runtime.hint = worker.offer
    await runtime.receive(THREAD.id, message)
    while True:
        await worker.idle()
        so_far = await trace(runtime.store, THREAD.id)
        retries = [retry for thread in so_far.threads for retry in thread.failures.retries.values()]
        if any(retry.count >= _MAX_FAILURES for retry in retries):
            return so_far
        if await worker.sweep():
            continue
        if not retries:
            return so_far
        await asyncio.sleep((min(retry.at for retry in retries) - runtime.now()).total_seconds())


def without_effects(bot: Bot, prompt: Path | None = None) -> Bot:
    """Copy a bot without hooks, lifespan, triggers or `allow`. `prompt` replaces the default agent's."""
    copies: dict[str, Agent] = {}

    def copy(item: Any) -> Any:
        if not isinstance(item, Agent):
            return item
        if item.name not in copies:
            # Not `dataclasses.replace`, which cannot make a pipeline.
            copies[item.name] = record.replace(
                item,
                tools=[*map(copy, item.tools)],
                handoffs=[*map(copy, item.handoffs)],
                hooks=Hooks(),
                allow=(),
            )
            if prompt and item is bot.agent:
                copies[item.name] = _with_prompt(copies[item.name], prompt)
        return copies[item.name]

    return Bot(copy(bot.agent), routes={place: copy(agent) for place, agent in bot.routes.items()})


def _with_prompt(agent: Agent, prompt: Path) -> Agent:
    try:
        return replace(agent, prompts=prompt) if prompt.is_dir() else replace(agent, prompt=read_text(prompt))
    except ValueError as error:
        raise SetupError(str(error)) from None


def _without_deps(limit: Limit) -> Limit:
    """Count all calls together if a limit's `key` fails, as it may with no `ctx.deps`, or each would ask."""
    if not callable(key := limit.key):
        return limit

    async def key_if_known(**values: Any) -> Any:
        with suppress(Exception):
            return await user_code.call(key, values)
        return ""

    return replace(limit, key=key_if_known)


class ToolStubs:
    """Replaces each tool's code with the results that a case gives. Approval rules still apply."""

    def __init__(self, case: Case, render: Prompts) -> None:
        self._render = render
        self._results = case.results
        self._expected = list(case.calls or ())

    def __call__(self, tool: Tool[..., Any]) -> Tool[..., Any]:
        async def function(**values: Any) -> Any:
            if tool.undo_context:  # A timer or a pipeline can undo a call with nobody's say.
                return None
            values.pop(tool.parameters.context_name or "", None)
            return self._result(tool, tool.parameters.plain(values))

        rule = tool.approval and replace(tool.approval, limits=[*map(_without_deps, tool.approval.limits)])
        return replace(
            tool, function=function, approval=rule, check=None, preview=None, reconcile=None, title=None
        )

    def _result(self, tool: Tool[..., Any], arguments: dict[str, Any]) -> Any:
        for index, call in enumerate(self._expected):
            if call.tool == tool.name and matches(call.arguments, arguments):
                # To the back, so that the same call again gets the next result for it.
                self._expected.append(self._expected.pop(index))
                if call.error is not None:
                    raise ToolError(call.error)
                return self._results.get(tool.name) if call.result is None else call.result
        if tool.read_only and tool.name not in self._results:
            raise ToolError(self._render("no_result"))
        return self._results.get(tool.name)
