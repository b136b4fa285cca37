"""Agents on their own providers, in the real runtime."""

import json
import logging
from pathlib import Path

import pytest

from sayso import Agent, Bot, Budget, Model, tool
from sayso.adapters.app import models
from sayso.adapters.app.settings import Settings
from sayso.adapters.app.toml.loader import load_toml
from sayso.core.events import ModelReplied, ModelStarted, StepFailed, Summarised
from sayso.core.text import digest
from sayso.errors import SetupError
from sayso.runtime.redact import Redactor
from sayso.runtime.request_builder import rebuild
from sayso.store.catalogue import SETUPS
from tests.support.model_server import Call, ModelServer
from tests.support.operated import operated

INPUTS = Path(__file__).parents[2] / "bot/models/inputs"
HEADER = "gateway-0123456789"


@tool(read_only=True)
def find(ids: list[str], where: dict[str, str] | None = None, limit: int = 10) -> str:
    return f"{ids} {where} {limit}"


def finds(messages):
    return messages[-1].text if messages[-1].role == "tool" else Call("find", ids=["A1"])


def field_input(name):
    return json.loads((INPUTS / f"model-{name}.json").read_text())


async def logged(bot, thread, kind):
    return [event for event in await bot.store.read(thread) if isinstance(event, kind)]


async def answers(bot, thread):
    return [each.text for each in await logged(bot, thread, ModelReplied) if not (each.calls or each.invalid)]


async def rebuilt(bot, thread):
    steps = len(await logged(bot, thread, ModelStarted))
    return [await rebuild(bot.store, thread, step + 1) for step in range(steps)]


@pytest.mark.parametrize("api", ["chat", "messages"])
async def test_a_child_has_its_own_provider_and_no_secret_goes_astray(tmp_path, caplog, monkeypatch, api):
    caplog.set_level(logging.DEBUG)
    for library in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{library}_API_KEY", "ambient")
        monkeypatch.setenv(f"{library}_CUSTOM_HEADERS", "authorization: Bearer ambient\nX-Team: ambient")
    monkeypatch.setenv("OPENAI_ORG_ID", "ambient")

    @tool(read_only=True)
    def find(ids: list[str]) -> str:
        return f"Asked with {HEADER} and {own.api_key}."

    async with ModelServer(finds) as own, ModelServer() as keyless:
        keyless.api_key = "none"
        headers, options = (
            {"X-Gateway": f"Bearer {HEADER}"},
            {"max_tokens" if api == "messages" else "temperature": 1},
        )
        model = Model(
            "m",
            api=api,
            base_url=own.url,
            api_key=own.api_key,
            headers=headers,
            options=options,
            price=(1, 2),
        )
        own.usage = (1000, 1000)
        own.fail(500, {"error": {"message": f"Bad header {HEADER}"}})
        keyless.brain = lambda seen: (
            seen[-1].text if seen[-1].role == "tool" else Call("clerk", task="Find A1")
        )
        lead = Agent(
            "lead",
            model=Model("k", api=api, base_url=keyless.url),
            tools=[Agent("clerk", model=model, tools=[find])],
        )
        async with operated(lead, tmp_path, ANTHROPIC_API_KEY="ambient") as bot:
            thread = await bot.ask("Where is A1?")
            await bot.settle(5)
            assert "Asked with [secret] and [secret]." in (await answers(bot, thread))[0]
            assert (await bot.thread(thread)).runs.spend.usd >= 0.006
            assert await rebuilt(bot, thread) == keyless.requests
            assert bot.model.requests == []
    assert json.loads(own.requests[0]).items() >= options.items()
    assert own.headers[0]["X-Gateway"] == f"Bearer {HEADER}"
    sent = str([list(each.items()) for each in (*own.headers, *keyless.headers)])
    assert "ambient" not in sent
    assert bot.model.api_key not in sent
    kept = caplog.text.encode() + b"".join(file.read_bytes() for file in tmp_path.iterdir() if file.is_file())
    assert b"Bad header" in kept
    assert not any(secret.encode() in kept for secret in (HEADER, own.api_key))


async def test_headers_do_not_follow_a_redirect(tmp_path):
    async with ModelServer() as other:
        agent = Agent("a", model=Model("m", headers={"X-Gateway": HEADER}))
        async with operated(agent, tmp_path) as bot:
            bot.model.fail(307, "", headers={"Location": f"{other.url}/chat/completions"})
            thread = await bot.ask("Hi")
            assert (await bot.thread(thread)).status == "failed"
    assert other.requests == []


@pytest.mark.parametrize("first", ["chat", "messages"])
async def test_a_fallback_takes_over_between_a_call_and_its_result_and_hands_back(tmp_path, first):
    async with ModelServer(finds, provider="deepseek") as spare:

        def goes_down(messages):
            bot.model.down = not spare.requests
            return finds(messages)

        settings = {"MODEL": "deepseek", "BASE_URL": spare.url, "API_KEY": spare.api_key}
        settings["MODEL_API"] = "messages" if first == "chat" else "chat"
        environment = {f"SAYSO_FALLBACK_{name}": value for name, value in settings.items()}
        async with ModelServer(goes_down) as home:
            model = Model("m", api=first, base_url=home.url, api_key=home.api_key)
            async with operated(Agent("a", model=model, tools=[find]), tmp_path, **environment) as bot:
                bot.model = home
                thread = await bot.ask("Where is A1?", thread="t")
                await bot.settle(5)
                home.down = False
                await bot.settle(100)
                await bot.ask("And now?", thread="t")
                assert len(await answers(bot, thread)) == 2
                assert await rebuilt(bot, thread) == [*home.requests[:2], *spare.requests, *home.requests[2:]]
    assert home.refusals == spare.refusals == []


@pytest.mark.parametrize("api", ["chat", "messages"])
async def test_a_request_over_the_limit_for_a_minute_is_summarised_with_the_agents_options(tmp_path, api):
    options = {"tool_choice": {"type": "auto"}} if api == "messages" else {"parallel_tool_calls": False}
    too_large = "Request too large for m on tokens per min (TPM): Limit 3000, Requested 6000."
    async with ModelServer(lambda messages: "Noted.") as own:
        model = Model("m", api=api, base_url=own.url, api_key=own.api_key, options=options)
        async with operated(Agent("a", model=model), tmp_path) as bot:
            for _ in range(6):
                thread = await bot.ask("Long. " * 600, thread="t")
            own.fail(429, {"error": {"message": too_large, "code": "rate_limit_exceeded"}})
            await bot.ask("And?", thread="t")
            assert len(await answers(bot, thread)) == 7
            assert await logged(bot, thread, Summarised)
            assert await rebuilt(bot, thread) == own.requests
    assert len(own.requests[-1]) < len(own.requests[6]) / 2
    assert own.refusals == []


async def test_a_price_makes_the_budget_count(tmp_path):
    agent = Agent(
        "a", model=Model("m", price=(1000, 1000)), tools=[find], budget=Budget(usd=1), escalate_to="U1"
    )
    async with operated(agent, tmp_path, brain=finds) as bot:
        bot.model.usage = (1000, 1000)
        thread = await bot.thread(await bot.ask("Where is A1?"))
        assert (thread.runs.spend.usd, len(bot.model.requests)) == (2, 1)


@pytest.mark.parametrize(("provider", "name"), [("groq", "kimi-k2"), ("mistral", "alias")])
async def test_a_quirk_behind_an_alias_is_learnt_from_one_refusal(tmp_path, provider, name):
    agent = Agent("a", model=name, tools=[find])
    async with operated(agent, tmp_path, brain=lambda seen: "Done.", SAYSO_CALLS_PER_REPLY="1") as bot:
        bot.model.provider = provider
        bot.model.brain = lambda seen: "Done." if seen[2:] else [Call("find", ids=[])] * 2
        one, two = await bot.ask("Hi"), await bot.ask("Hi")
        assert await answers(bot, one) == await answers(bot, two) == ["Done."]
        assert len(bot.model.refusals) == 1
        assert [*await rebuilt(bot, one), *await rebuilt(bot, two)] == bot.model.requests
        started = (await logged(bot, two, ModelStarted))[0]
        assert digest((await SETUPS.at(started.setup).get(bot.store)).model_dump_json()) == started.setup


@pytest.mark.parametrize("path", ["/openai/v1", "/openai?api-version=1"])
@pytest.mark.parametrize(("name", "field"), [("prod", b'"messages"'), ("gpt-6-luna", b'"input"')])
async def test_azure_stays_on_chat_until_its_model_asks_for_responses(tmp_path, path, name, field):
    async with ModelServer(finds, provider="azure") as azure:
        url = azure.url.replace("/v1", path)
        settings = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": azure.api_key, "SAYSO_MODEL_API": ""}
        async with operated(Agent("a", model=name, tools=[find]), tmp_path, **settings) as bot:
            thread = await bot.ask("Hi")
            assert await answers(bot, thread) == ["['A1'] None 10"]
            assert await rebuilt(bot, thread) == azure.requests
    assert field in azure.requests[-1]
    assert len(azure.refusals) == (name != "prod")


async def test_an_api_that_was_named_is_kept_and_the_remedy_given(tmp_path):
    async with ModelServer(provider="azure") as azure:
        url = azure.url.replace("/v1", "/openai/v1")
        model = Model("gpt-6-luna", api="chat", base_url=url, api_key=azure.api_key)
        async with operated(Agent("a", model=model, tools=[find]), tmp_path) as bot:
            [failure] = await logged(bot, await bot.ask("Hi"), StepFailed)
    assert failure.message.endswith("set the api of a to responses.")


async def test_a_fallback_with_no_key_neither_stops_the_start_nor_is_used(tmp_path, caplog):
    agent, settings = Agent("a"), {"OPENAI_API_KEY": "k", "SAYSO_FALLBACK_MODEL": "claude-opus-5-5"}
    models.require_models(Bot(agent), Settings.read(settings))
    assert models.usable_fallback(Settings.read(settings)) is None
    assert "ANTHROPIC_API_KEY is not set" in caplog.text


def test_a_models_keys_are_masked_and_its_labels_are_not():
    headers = {"X-Team": "customer-support", "X-Env": "Acme Support", "Helicone-Auth": "Bearer open-sesame"}
    model = Model("m", base_url="https://example.com/v1?key=in-the-query&tier=pay-as-you-go", headers=headers)
    redact = Redactor({}, model.secrets)
    assert redact(plain := "Ask customer-support at Acme Support about pay-as-you-go.") == plain
    assert redact("open-sesame in-the-query") == "[secret] [secret]"


async def test_field_inputs(tmp_path):
    async with operated(Agent("a", tools=[find]), tmp_path, brain=finds) as bot:
        bot.model.write(*field_input("think-tags")["content_deltas"])
        assert await answers(bot, await bot.ask("Hi")) == ["I can offer a $5 coupon."]

        markup = field_input("call-as-text")["content_deltas"]
        bot.model.write(*markup)
        assert await answers(bot, await bot.ask("Hi")) == ["['A1'] None 10"]
        assert b"Nothing ran" in bot.model.requests[-1]
        for _ in range(3):
            bot.model.write(*markup)
        thread = await bot.ask("Hi")
        assert await answers(bot, thread) == []
        assert "tool call as text" in str(await bot.store.read(thread))
        assert (await bot.thread(thread)).status == "failed"

        results = ["['A1', 'A2'] None 10", "['A1'] {'a': 'b'} 10", "['A1'] None 10"]
        for given, result in zip(field_input("stringified-arguments"), results, strict=True):
            for text in (json.dumps(given), json.dumps(json.dumps(given))):
                bot.model.brain = lambda seen, text=text: (
                    seen[-1].text if seen[2:] else Call.raw("find", text)
                )
                assert await answers(bot, await bot.ask("Hi")) == [result]


async def test_the_settings_alone_choose_anthropic(tmp_path):
    async with ModelServer(finds) as claude:
        settings = {"SAYSO_MODEL_API": "messages", "SAYSO_MODEL": "", "ANTHROPIC_API_KEY": claude.api_key}
        settings["ANTHROPIC_BASE_URL"] = claude.url.removesuffix("/v1")
        async with operated(Agent("a", tools=[find]), tmp_path, **settings) as bot:
            thread = await bot.ask("Hi")
            assert await answers(bot, thread) == ["['A1'] None 10"]
            assert (await bot.thread(thread)).runs.current.priced
            await bot.settle(86_400)
            await bot.ask("And a day later?", thread="1")
            assert claude.requests[-1].count(b'"signature"') == 3
            claude.api_key = "another"
            [failure] = await logged(bot, await bot.ask("Hi"), StepFailed)
            assert "set ANTHROPIC_API_KEY" in failure.message


@pytest.mark.parametrize(
    ("model", "environment", "api", "key"),
    [
        (None, {}, "responses", "OPENAI_API_KEY"),
        ("claude-opus-5-5", {}, "messages", "ANTHROPIC_API_KEY"),
        ("claude-opus-5-5", {"OPENAI_BASE_URL": "https://example.com/v1"}, "chat", "OPENAI_API_KEY"),
        ("gpt-6-luna", {"SAYSO_MODEL_API": "messages"}, "responses", "OPENAI_API_KEY"),
        (Model("m", api="messages"), {}, "messages", "ANTHROPIC_API_KEY"),
        (
            Model("m", api_key="sk-ant-1"),
            {"OPENAI_BASE_URL": "https://example.com"},
            "messages",
            "the api_key of a",
        ),
        (Model("m", api="chat"), {"SAYSO_MODEL_API": "messages"}, "chat", "OPENAI_API_KEY"),
        (
            Model("m", base_url="https://example.com"),
            {"SAYSO_MODEL_API": "messages"},
            "chat",
            "the api_key of a",
        ),
    ],
)
def test_which_api_and_key_a_model_gets(model, environment, api, key):
    chosen = models.endpoint(Agent("a", model=model), Settings.read(environment))
    assert (chosen.api, chosen.names.key) == (api, key)


def test_what_is_missing_is_named_at_the_start(monkeypatch):
    def missing(model, **environment):
        with pytest.raises(SetupError) as caught:
            models.require_models(Bot(Agent("a", model=model)), Settings.read(environment))
        return str(caught.value)

    assert "ANTHROPIC_API_KEY is not set" in missing(Model("m", api="messages"), OPENAI_API_KEY="k")
    assert "SAYSO_MODEL_API=messages" in missing(None, ANTHROPIC_API_KEY="k")
    assert "No price is listed for 'nonesuch'" in missing(Model("m", api_key="k", price="nonesuch"))
    monkeypatch.setattr("sayso.errors.find_spec", lambda name: None)
    assert "pip install 'anthropic[aiohttp]" in missing("claude-opus-5-5", ANTHROPIC_API_KEY="k")


def test_a_model_with_its_own_provider_needs_no_setting():
    bot, settings = Bot(Agent("a", model=Model("m", base_url="https://example.com"))), Settings.read({})
    models.require_models(bot, settings)
    assert models.has_model(bot, settings)
    assert not models.has_model(Bot(Agent("a", model=Model("m", options={"seed": 1}))), settings)


def test_the_toml_form(tmp_path, monkeypatch):
    def load(table):
        (tmp_path / "app.toml").write_text(f'[agent.model]\nname = "m"\n{table}')
        return load_toml(tmp_path / "app.toml").agent.model

    monkeypatch.setenv("THEIR_KEY", "hunter2")
    table = 'api = "messages"\napi_key = "${THEIR_KEY}"\nheaders.X-A = "b"\n'
    table += "options.max_tokens = 9\nprice = [1, 2]"
    assert load(table) == Model(
        "m", api="messages", api_key="hunter2", headers={"X-A": "b"}, options={"max_tokens": 9}, price=(1, 2)
    )
    with pytest.raises(SetupError, match=r"agent\.model: options cannot have `stream`"):
        load("options.stream = false")
    with pytest.raises(SetupError, match=r"agent\.model\.header: .* Did you mean headers"):
        load('header.X-A = "b"')
