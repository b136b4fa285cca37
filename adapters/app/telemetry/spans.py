"""OpenTelemetry spans: one for each step, and inside it one for its call of a model or a tool.

They are named `step KIND`, `chat MODEL` and `execute_tool TOOL`. A span that a tool makes is a child of its
step. The provider is named after the API that is spoken, whoever serves it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, StatusCode

from sayso.adapters.app.telemetry.observer import Attempt, ObservedStep

Attributes = dict[str, str | int | float]


def is_set_up() -> bool:
    """Whether anything in this process would record a span."""
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)


class Spans:
    def __init__(self, default_agent: str) -> None:
        self._default_agent = default_agent
        self._tracer = trace.get_tracer_provider().get_tracer("sayso")

    @contextmanager
    def __call__(self, observed: ObservedStep) -> Iterator[None]:
        shared: Attributes = {
            "gen_ai.conversation.id": observed.thread.id,
            "gen_ai.agent.name": observed.thread.agent or self._default_agent,
            **{f"sayso.{name}": value for name, value in observed.ids.items()},
        }
        # With no parent: whichever span is current only happened to wake this worker.
        with self._tracer.start_as_current_span(
            f"step {observed.kind}", Context(), attributes=shared
        ) as span:
            yield
            if observed.fault:
                _fail(span, observed.fault)
            if model := observed.model:
                self._call("chat", SpanKind.CLIENT, model, shared | _of_model(model, observed.api))
            if tool := observed.tool:
                about = {"name": tool.name, "type": "function", "call.id": observed.ids["call_id"]}
                attributes = shared | {f"gen_ai.tool.{name}": value for name, value in about.items()}
                self._call("execute_tool", SpanKind.INTERNAL, tool, attributes)

    def _call(self, operation: str, kind: SpanKind, attempt: Attempt, attributes: Attributes) -> None:
        span = self._tracer.start_span(
            f"{operation} {attempt.name}",
            kind=kind,
            attributes=attributes | {"gen_ai.operation.name": operation, "sayso.outcome": attempt.outcome},
            start_time=_nanoseconds(attempt.started),
        )
        if attempt.failed:
            _fail(span, attempt.outcome)
        span.end(_nanoseconds(attempt.ended))


def _of_model(attempt: Attempt, api: str) -> Attributes:
    # The conventions name a provider by the API that it speaks.
    provider = "anthropic" if api == "messages" else "openai"
    attributes: Attributes = {"gen_ai.provider.name": provider, "gen_ai.request.model": attempt.name}
    if usage := attempt.usage:
        attributes["gen_ai.usage.input_tokens"] = usage.input_tokens
        attributes["gen_ai.usage.output_tokens"] = usage.output_tokens
        if usage.usd is not None:
            attributes["sayso.usd"] = usage.usd
    return attributes


def _fail(span: Span, fault: str) -> None:
    """Mark a span as failed, with only the kind of fault, since an error's message can quote anything."""
    span.set_attribute("error.type", fault)
    span.set_status(StatusCode.ERROR)


def _nanoseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1e6) * 1000
