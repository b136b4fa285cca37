"""Tokens, limits and bad input."""

import re

from jsonschema import Draft202012Validator

from sayso.adapters.http.api.routes import ROUTES
from tests.support.api_client import TOKENS

GUARDED = [
    (route.method, re.sub(r"{\w+}", "x", route.path), route.access)
    for route in ROUTES
    if not route.path.startswith("/v1/callbacks/")
] + [("POST", "/mcp", "either_token")]


async def test_each_route_refuses_a_missing_or_wrong_token(start):
    program = (await start()).program
    for method, path, access in GUARDED:
        for token in (None, "wrong", "program-tokeñ"):
            await program.holding(token).call(method, path, 401)
        if access == "admin_token":
            await program.call(method, path, 403)
    admins = [path for _, path, access in GUARDED if access == "admin_token"]
    assert admins == ["/v1/threads", "/v1/requests", "/v1/requests/x/response"]


async def test_an_unset_token_opens_nothing(start):
    program = (await start(**dict.fromkeys(TOKENS, ""))).program
    for method, path, _ in GUARDED:
        for token in (" ", "None", *TOKENS.values()):
            await program.holding(token).call(method, path, 401)


async def test_the_served_document_describes_every_route_in_valid_schemas(start):
    document = await (await start()).program.get("/v1/openapi.json")
    operations = [(path, each) for path, item in document["paths"].items() for each in item.values()]
    assert len({each["operationId"] for _, each in operations}) == len(ROUTES)
    for path, operation in operations:
        in_path = [each["name"] for each in operation["parameters"] if each["in"] == "path"]
        assert (in_path, bool(operation["description"])) == (re.findall(r"{(\w+)}", path), True)
    schemas = document["components"]["schemas"]
    assert set(re.findall(r"'#/components/schemas/([\w-]+)'", str(document))) == set(schemas)
    Draft202012Validator.check_schema(schemas["Snapshot"])


def nested(depth):
    return b'{"title": "x", "by": "ULEAD", "details": ' + b'{"a":' * (depth - 1) + b"1" + b"}" * depth


async def test_each_limit_refuses_by_name_and_stores_nothing(start):
    limits = {"SAYSO_HTTP_BODY_BYTES": "9000", "SAYSO_JSON_DEPTH": "5", "SAYSO_MESSAGE_CHARS": "50"}
    bot = await start(**limits)

    async def chunks():
        yield b" " * 9001

    for path, data, setting in [
        ("/v1/threads", b" " * 9001, "SAYSO_HTTP_BODY_BYTES"),
        ("/v1/threads", chunks(), "SAYSO_HTTP_BODY_BYTES"),
        ("/v1/callbacks/a:b:c/x", b" " * 9001, "SAYSO_HTTP_BODY_BYTES"),
        ("/mcp", b" " * 9001, "SAYSO_HTTP_BODY_BYTES"),
        ("/v1/requests", nested(6), "SAYSO_JSON_DEPTH"),
        ("/v1/requests", b"[" * 8000, "SAYSO_JSON_DEPTH"),
        ("/mcp", nested(6), "SAYSO_JSON_DEPTH"),
        ("/v1/threads", b'{"text": "%b"}' % (b"x" * 51), "SAYSO_MESSAGE_CHARS"),
        ("/v1/requests", b'{"title": "x", "details": {"a": "%b"}}' % (b"x" * 51), "SAYSO_MESSAGE_CHARS"),
    ]:
        assert setting in (await bot.program.call("POST", path, 413, data=data))["message"]
    assert await bot.runtime.store.threads(limit=1) == []
    await bot.program.call("POST", "/v1/requests", 201, data=nested(5))


async def test_messages_a_minute_are_counted_for_each_token_and_a_repeat_is_free(start):
    bot = await start(SAYSO_MESSAGES_PER_MINUTE="2")
    await bot.settle(60 - bot.runtime.now().second)
    hello, ask = {"text": "Hi"}, {"title": "Go?", "by": "ULEAD"}
    thread = await bot.program.post("/v1/threads", hello, key="k")
    await bot.program.post("/v1/requests", ask)
    for path, body in [("threads", hello), ("requests", ask), (f"threads/{thread['id']}/messages", hello)]:
        refusal = await bot.program.post(f"/v1/{path}", body, expect=429)
        assert "SAYSO_MESSAGES_PER_MINUTE" in refusal["message"]
    await bot.program.post("/v1/threads", hello, key="k")
    await bot.admin.post("/v1/threads", hello)
    await bot.settle(60)
    await bot.program.post("/v1/threads", hello)


async def test_bad_input_is_told_what_is_wrong(start):
    admin = (await start()).admin
    for call, data, status, cause in [
        ("POST /v1/threads", b"text=Hi", 400, "not JSON"),
        ("POST /v1/threads", b'{"text": "\xff"}', 400, "UTF-8"),
        ("POST /v1/threads", b'{"text": "\\ud800"}', 400, "not JSON"),
        ("POST /v1/threads", b"[]", 422, "The body"),
        ("POST /v1/threads", b'{"text": " "}', 422, "text: it is blank"),
        ("POST /v1/threads", b'{"txt": "Hi"}', 422, "txt: Extra"),
        ("POST /v1/requests", b'{"title": "x", "details": {"a": 1e999}}', 400, "not finite"),
        ("POST /v1/requests", b'{"title": "x"}', 422, "SAYSO_APPROVERS"),
        ("POST /v1/requests", b'{"title": "x", "by": ["Sam"]}', 422, "'Sam' is not an approver"),
        ("POST /v1/requests", b'{"title": "x", "expires": "soon"}', 422, "expires: 'soon' is not a duration"),
        (
            "POST /v1/requests",
            b'{"title": "x", "by": "U1", "remind": "8d"}',
            422,
            "after the request expires",
        ),
        ("POST /v1/requests", b'{"title": "x", "allow_requester": true}', 422, "allow_requester: Extra"),
        ("GET /v1/threads?after=x", None, 422, "after: That is not a cursor"),
        ("GET /v1/threads?status=late", None, 422, "'awaiting_human'"),
        ("GET /v1/threads/%00%ff", None, 404, "no thread"),
        ("GET /v1/requests/x?wait=nan", None, 422, "wait:"),
        ("GET /v1/requests/x", None, 404, "no request x"),
        ("GET /v1/thread", None, 404, "no such route"),
        ("DELETE /v1/threads/x", None, 405, "takes GET"),
    ]:
        assert cause in (await admin.call(*call.split(), status, data=data))["message"]


async def test_a_store_that_is_down_gives_503(start, redis_server):
    bot = await start(REDIS_URL=redis_server.url)
    request = await bot.program.post("/v1/requests", {"title": "Go?", "by": "ULEAD"})
    await bot.settle()
    redis_server.kill()
    assert (await bot.program.post("/v1/threads", {"text": "Hi"}, expect=503))["error"] == "unavailable"
    await bot.program.get(f"/v1/requests/{request['id']}", expect=503)
