"""Prometheus metrics. Each label's values come from the code or the app, never from a person or a model."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from sayso.adapters.app.telemetry.observer import OK, ObservedStep
from sayso.core import labels
from sayso.core.runs.budget import charge
from sayso.records.listing import count_by_status
from sayso.runtime import halting
from sayso.runtime.runtime import Runtime
from sayso.runtime.steps.budget import EVERYONE, day_of
from sayso.store.protocol import StoreUnavailable

_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)


class Metrics:
    """Counts this process's work, and reads the state of the whole deployment at each scrape."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, about: str, *by: str) -> Counter:
            return Counter(f"sayso_{name}", about, by, registry=registry)

        def timer(name: str) -> Histogram:
            about = f"How long each {name} took to finish."
            return Histogram(f"sayso_{name}_seconds", about, [name], buckets=_SECONDS, registry=registry)

        self._steps = counter("steps", "Steps performed.", "step", "outcome")
        self._model_calls = counter("model_calls", "Attempts to call a model.", "model", "outcome")
        self._tool_calls = counter("tool_calls", "Attempts to run a tool.", "tool", "outcome")
        self._tokens = counter("model_tokens", "Tokens used.", "model", "direction")
        self._spend = counter("spend_usd", "Dollars spent on models, as budgets count them.", "model")
        self._step_seconds, self._model_seconds, self._tool_seconds = map(timer, ("step", "model", "tool"))
        self._store_up = Gauge("sayso_store_up", "Whether the store answered this scrape.", registry=registry)

    @contextmanager
    def __call__(self, observed: ObservedStep) -> Iterator[None]:
        began = time.monotonic()
        yield
        self._steps.labels(observed.kind, observed.fault or OK).inc()
        self._step_seconds.labels(observed.kind).observe(time.monotonic() - began)
        if tool := observed.tool:
            self._tool_calls.labels(tool.name, tool.outcome).inc()
            self._tool_seconds.labels(tool.name).observe(tool.seconds)
        if model := observed.model:
            self._model_calls.labels(model.name, model.outcome).inc()
            self._model_seconds.labels(model.name).observe(model.seconds)
        if model and model.usage:
            self._tokens.labels(model.name, "input").inc(model.usage.input_tokens)
            self._tokens.labels(model.name, "output").inc(model.usage.output_tokens)
            self._spend.labels(model.name).inc(charge(model.usage))

    async def scrape(self) -> bytes:
        """Render all metrics. While the store is down its gauges are left out, rather than shown stale."""
        try:
            state = generate_latest(await self._state())
        except StoreUnavailable:
            state = b""
        self._store_up.set(bool(state))
        return generate_latest(self._registry) + state

    async def _state(self) -> CollectorRegistry:
        store, now, registry = self._runtime.store, self._runtime.now(), CollectorRegistry()

        def gauge(name: str, about: str, *by: str) -> Gauge:
            return Gauge(f"sayso_{name}", about, by, registry=registry)

        overdue = max((now.timestamp() - due for _, due in await store.due(now, limit=1)), default=0)
        gauge("oldest_due_seconds", "How long the oldest due thread has waited for a worker.").set(overdue)
        gauge("open_requests", "Threads with an open request.").set(await store.count_labelled(labels.OPEN))
        gauge("halted", "Whether actions are halted.").set(await halting.current(self._runtime) is not None)
        gauge("held_threads", "Threads that wait for a halt's end.").set(
            await store.count_labelled(labels.HELD)
        )
        for name, about, label in (
            ("handovers", "Conversations that staff hold.", labels.HANDED_OVER),
            ("handovers_waiting", "Those whose customer waits for a reply.", labels.REPLY_OWED),
        ):
            gauge(name, about).set(await store.count_labelled(label))
        (today,) = await store.totals(day_of(now), [EVERYONE])
        gauge("spend_today_usd", "Dollars spent since midnight UTC, as budgets count them.").set(today)
        threads = gauge("threads", "Threads in the store.", "status")
        for status, count in (await count_by_status(store)).items():
            threads.labels(status).set(count)
        return registry
