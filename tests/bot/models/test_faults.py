"""Each failure becomes a fault, and a sentence that names the setting to look at."""

import asyncio
import base64
import socket
import traceback

import pytest

from sayso.models.protocol import ModelError
from tests.support.model_client import Conversation
from tests.support.model_server import chunk, response_events


def error(message="", **fields):
    return {"error": {"message": message, **fields}}


async def failure(talk):
    with pytest.raises(ModelError) as caught:
        await talk.say("Hi")
    return caught.value


def wrapped(raw):
    return error("Provider returned error", code=400, metadata={"raw": raw})


TOO_LARGE = (
    "Request too large for gpt-4o in organization o on tokens per min (TPM): Limit 3000, Requested 12000."
)
NO_SUCH_MODEL = [
    (404, error("model: claude-x", type="not_found_error")),
    (404, [error("models/gemini-9 is not found for API version v1beta", code=404, status="NOT_FOUND")]),
    (404, error("The API deployment for this resource does not exist.", code="DeploymentNotFound")),
    (404, error('model "llama9" not found, try pulling it first')),
    (404, error("No endpoints found for a/b.", code=404)),
    (404, error("Nothing here is called 'gpt-6.1-terra'.")),
    (400, error("a/b is not a valid model ID", code=400)),
    (400, error("Model Not Exist")),
]
MONEY_CODES = [
    "insufficient_quota",
    "credit_balance_exhausted",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
]


@pytest.mark.parametrize(
    ("status", "body", "fault", "setting"),
    [
        *((429, error(code=code), "quota", "OPENAI_API_KEY") for code in MONEY_CODES),
        (402, error("Insufficient Balance"), "quota", "OPENAI_API_KEY"),
        (429, error("Near the maximum context rate", code="slow_down"), "outage", "OPENAI_BASE_URL"),
        (502, "<html>Bad gateway</html>", "outage", "OPENAI_BASE_URL"),
        (408, "", "outage", "OPENAI_BASE_URL"),
        (400, [error("API key not valid.", code=400)], "auth", "OPENAI_API_KEY"),
        (403, error("Region not supported"), "auth", "OPENAI_API_KEY"),
        (400, error(code="context_length_exceeded"), "overflow", "SAYSO_MODEL"),
        (400, error("request (9390 tokens) exceeds the available context size"), "overflow", "SAYSO_MODEL"),
        (400, error("prompt is too long: 210000 tokens"), "overflow", "SAYSO_MODEL"),
        (400, error(code="invalid_encrypted_content"), "stale_replay", "OPENAI_BASE_URL"),
        (404, error("Item with id 'rs_1' not found."), "stale_replay", "OPENAI_BASE_URL"),
        (404, error(code="model_not_found"), "refused", "set SAYSO_MODEL "),
        *((status, body, "refused", "does not have this model") for status, body in NO_SUCH_MODEL),
        (404, error("No endpoints found that support tool use."), "refused", "supports tools"),
        (429, error(TOO_LARGE, code="rate_limit_exceeded"), "overflow", "raise that limit"),
        (413, error(TOO_LARGE, code="rate_limit_exceeded"), "overflow", "raise that limit"),
        (429, error("Rate limit reached on tokens per min: Limit 9, Used 8, Requested 5"), "outage", "busy"),
        (400, wrapped('{"error": {"message": "prompt is too long"}}'), "overflow", "prompt is too long"),
        (400, wrapped({"error": {"code": "context_length_exceeded"}}), "overflow", "context_length"),
        (200, wrapped("At most 1 image"), "refused", "At most 1 image"),
        (404, {"detail": "Not Found"}, "refused", "SAYSO_MODEL_API"),
        (400, error("Function tools with reasoning_effort are not supported"), "refused", "SAYSO_MODEL_API"),
        (200, error(type="insufficient_quota"), "quota", "OPENAI_API_KEY"),
        (200, error("Bad schema", code=400), "refused", "SAYSO_MODEL"),
        (200, {"error": "upstream failed"}, "outage", "OPENAI_BASE_URL"),
        (200, {"choices": None}, "outage", "OPENAI_BASE_URL"),
        (200, "", "outage", "OPENAI_BASE_URL"),
        (200, "<html>Welcome</html>", "refused", "OPENAI_BASE_URL"),
    ],
)
async def test_one_attempt_gives_one_fault(server, chat, status, body, fault, setting):
    server.fail(status, body)
    caught = await failure(chat)
    assert caught.fault == fault
    assert setting in str(caught)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("api", "events", "fault"),
    [
        ("chat", [chunk({"content": "Hi"}), error(code="context_length_exceeded")], "overflow"),
        ("chat", [chunk({"content": "Hi"}, "error")], "outage"),
        ("chat", [chunk({}, "content_filter")], "refused"),
        ("responses", [{"type": "error", "code": "insufficient_quota"}], "quota"),
        ("responses", response_events([], status="failed", error={"code": "server_error"}), "outage"),
        ("responses", response_events([], status="failed", error={"code": "invalid_prompt"}), "refused"),
        ("responses", response_events([], incomplete_details={"reason": "content_filter"}), "refused"),
    ],
)
async def test_an_error_inside_a_stream(server, api, events, fault):
    server.stream(events)
    async with Conversation(server, api) as talk:
        assert (await failure(talk)).fault == fault


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7"}, 7),
        ({"Retry-After": "1", "retry-after-ms": "250"}, 0.25),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"Retry-After": "inf"}, None),
        ({}, None),
    ],
)
async def test_retry_after(server, chat, headers, seconds):
    server.fail(429, error(code="rate_limit_exceeded"), headers=headers)
    assert (await failure(chat)).retry_after == seconds


async def test_work_resumes_after_an_outage(server, talk):
    server.down = True
    assert (await failure(talk)).fault == "outage"
    server.down = False
    assert (await talk.send()).text == "OK"


async def test_an_endpoint_that_is_not_listening(server):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}/v1"
        async with Conversation(server, "chat", base_url=url) as talk:
            assert (await failure(talk)).fault == "outage"


async def test_an_address_without_a_scheme_is_not_waited_for(server):
    async with Conversation(server, "chat", base_url=server.url.removeprefix("http://")) as talk:
        caught = await failure(talk)
    assert caught.fault == "refused"
    assert "OPENAI_BASE_URL" in str(caught)


@pytest.mark.parametrize("key", ["sk-wrong-key", "sk-wrong\nkey", "sk-wrong\u2026key", ""])
async def test_a_bad_key_is_named_and_never_shown(server, key):
    async with Conversation(server, "chat", api_key=key) as talk:
        caught = await failure(talk)
    assert caught.fault == "auth"
    assert "OPENAI_API_KEY" in str(caught)
    assert "sk-wrong" not in "".join(traceback.format_exception(caught))


async def test_an_endpoints_words_are_short_and_hold_no_key(server, chat):
    server.fail(500, error(f"Bearer {server.api_key}\n\ud83d" + "x" * 5000))
    caught = await failure(chat)
    assert "Bearer [key] \ufffdxxx" in str(caught)
    assert len(str(caught)) < 500
    assert caught.__context__ is None


async def test_cancelling_hangs_up(server, talk):
    thinking, abandoned = asyncio.Event(), asyncio.Event()

    async def slow(messages):
        thinking.set()
        try:
            await asyncio.Future()
        finally:
            abandoned.set()

    server.brain = slow
    call = asyncio.create_task(talk.say("Hi"))
    await thinking.wait()
    call.cancel()
    await abandoned.wait()
    with pytest.raises(asyncio.CancelledError):
        await call


@pytest.mark.parametrize(
    "reply", [b"SSH-2.0-OpenSSH\r\n\r\n", b"HTTP/1.1 503 Occup\xe9\r\nContent-Length: 0\r\n\r\n"]
)
async def test_a_reply_that_is_hardly_http_is_an_outage_and_a_login_in_the_url_is_sent(server, reply):
    heard = []

    async def answer(reader, writer):
        heard.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(reply)
        await reader.read()
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as odd:
        url = f"http://me:p%40ss@127.0.0.1:{odd.sockets[0].getsockname()[1]}/v1"
        async with Conversation(server, "chat", base_url=url) as talk:
            caught = await failure(talk)
    assert (caught.fault, caught.__context__, "p%40ss" in str(caught)) == ("outage", None, False)
    assert b"Basic " + base64.b64encode(b"me:p@ss") in heard[0]
