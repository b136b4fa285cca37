import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import Decision, StaticSampler

from tests.support.operated import operated
from tests.support.shop import shop


@pytest.fixture
def provider(monkeypatch):
    """The real `set_tracer_provider` cannot be undone."""
    provider = TracerProvider(shutdown_on_exit=False)
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return provider


@pytest.fixture
def spans(provider):
    exporter = InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return lambda name="": [span for span in exporter.get_finished_spans() if span.name.startswith(name)]


async def test_each_call_has_a_span_inside_that_of_its_step(tmp_path, provider, spans):
    def effect(amount):
        with provider.get_tracer("app").start_as_current_span("the tool's own"):
            return "given"

    async with operated(shop(effect), tmp_path) as bot:
        bot.model.usage = (1000, 100)
        thread = await bot.thread(await bot.ask("give $5"))

    (tool,), (own,), (chat, _) = spans("execute_tool coupon"), spans("the tool's own"), spans("chat gpt-4o")
    steps = {span.context.span_id: span for span in spans("step ")}
    assert all(step.parent is None for step in steps.values())
    assert own.parent == tool.parent
    for call, name in ((tool, "step call"), (chat, "step model")):
        step = steps[call.parent.span_id]
        assert step.name == name
        assert step.start_time <= call.start_time <= call.end_time <= step.end_time
        assert call.attributes["gen_ai.conversation.id"] == thread.id
        assert call.attributes["sayso.run_id"] == thread.runs.current.id
    assert [tool.attributes["gen_ai.tool.call.id"]] == list(thread.calls.by_id)
    assert chat.attributes["gen_ai.usage.input_tokens"] == 1000
    assert chat.attributes["sayso.usd"] == pytest.approx(thread.runs.spend.usd / 2)


async def test_a_failure_is_marked_and_no_span_holds_anything_that_was_written(tmp_path, spans):
    def effect(amount):
        raise RuntimeError("PRIVATE error")

    async with operated(shop(effect, approval=False), tmp_path) as bot:
        bot.model.fail(503, "PRIVATE outage")
        await bot.ask("PRIVATE wish for $98765", name="PRIVATE name")
        await bot.settle(5)

    failed = [(span.name, span.attributes["error.type"]) for span in spans() if not span.status.is_ok]
    assert failed == [
        ("chat gpt-4o", "outage"),
        ("step model", "outage"),
        ("execute_tool coupon", "in_doubt"),
    ]
    told = str([(span.name, dict(span.attributes), span.events, span.status.description) for span in spans()])
    assert "PRIVATE" not in told
    assert "98765" not in told


@pytest.mark.parametrize("span", ["step", "execute_tool"])
async def test_broken_telemetry_fails_no_step_and_is_reported_once(tmp_path, provider, caplog, span):
    class Broken(StaticSampler):
        def should_sample(self, context, trace_id, name, *rest):
            if name.startswith(span):
                raise RuntimeError("The sampler is broken.")
            return super().should_sample(context, trace_id, name, *rest)

    provider.sampler = Broken(Decision.RECORD_AND_SAMPLE)
    async with operated(shop(), tmp_path) as bot:
        thread = await bot.thread(await bot.ask("give $5"))
        metrics = (await bot.call("GET", "/metrics")).said
    assert (thread.status, thread.runs.current.answer) == ("done", "Result: gave 5")
    assert caplog.text.count("Telemetry missed a step") == 1
    assert 'sayso_tool_calls_total{outcome="ok",tool="coupon"} 1' in metrics
