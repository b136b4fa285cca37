"""Each wrong setting stops `sayso run` with one sentence that names the fix."""

import asyncio
import re
import socket
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

import pytest

from sayso.adapters.app.loading import load_app
from sayso.adapters.app.settings import Settings
from sayso.adapters.app.stores import open_store
from sayso.adapters.app.wiring import serve
from sayso.errors import SetupError
from tests.adapters.cli.conftest import environment, model, own_folder, sayso, slack
from tests.support.programs import free_port
from tests.support.redis_server import RedisServer

__all__ = ["environment", "model", "own_folder", "sayso", "slack"]


def is_one_sentence(text):
    return not re.search(r"\n|\. [A-Z]", re.sub(r"\(.*\)", "", text))


async def refusal(environment, role="all"):
    async def start():
        settings = Settings.read(environment)
        await serve(load_app(settings.app), settings, role=role)

    with pytest.raises(SetupError) as refused:
        await asyncio.wait_for(start(), 30)
    assert is_one_sentence(str(refused.value))
    assert "hunter2" not in str(refused.value)
    return str(refused.value)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"SLACK_BOT_TOKEN": ""}, "SLACK_BOT_TOKEN is not set"),
        ({"SLACK_BOT_TOKEN": "xoxp-hunter2"}, "SLACK_BOT_TOKEN is not a bot token"),
        ({"SLACK_BOT_TOKEN": "xoxb-hunter2"}, "Slack refused SLACK_BOT_TOKEN"),
        ({"SLACK_BOT_TOKEN": "xoxb-hunter2\nmore"}, "SLACK_BOT_TOKEN is wrong: it holds a character"),
        ({"SLACK_BOT_TOKEN": "xapp-hunter2", "SLACK_APP_TOKEN": "xoxb-hunter2"}, "are swapped"),
        ({"SLACK_APP_TOKEN": ""}, "Set SLACK_APP_TOKEN for Socket Mode, or SLACK_SIGNING_SECRET"),
        ({"SLACK_APP_TOKEN": "hunter2"}, "SLACK_APP_TOKEN is not an app-level token"),
        ({"SLACK_APP_TOKEN": "xapp-hunter2"}, "Slack refused SLACK_APP_TOKEN"),
        ({"SLACK_SIGNING_SECRET": "xapp-hunter2"}, "SLACK_SIGNING_SECRET holds a token"),
        ({"SLACK_API_URL": "127.0.0.1/api"}, "SLACK_API_URL is wrong: write it as https://"),
        ({"OPENAI_API_KEY": "", "OPENAI_BASE_URL": ""}, "OPENAI_API_KEY is not set"),
        ({"OPENAI_API_KEY": "sk-hunter2\u200b"}, "OPENAI_API_KEY is wrong: it holds a character"),
        ({"OPENAI_BASE_URL": "localhost:8080"}, "OPENAI_BASE_URL is wrong"),
        (
            {"SAYSO_MODEL_API": "completions"},
            "SAYSO_MODEL_API is wrong: set it to 'chat', 'responses' or 'messages'",
        ),
        ({"PORT": "http"}, "PORT is wrong: write it in plain digits"),
        ({"PORT": "70000"}, "PORT is wrong"),
        ({"SAYSO_STEPS": "0"}, "SAYSO_STEPS is wrong: set it to greater than 0"),
        ({"SAYSO_USD": "$5"}, "SAYSO_USD is wrong"),
        ({"SAYSO_LEASE": "nan"}, "SAYSO_LEASE is wrong"),
        ({"SAYSO_LOG_LEVEL": "loud"}, "SAYSO_LOG_LEVEL is wrong"),
        ({"SAYSO_APPROVERS": "the boss"}, "'the boss' is not an approver"),
        ({"REDIS_URL": "127.0.0.1:6379"}, "REDIS_URL is wrong: write it as redis://"),
        ({"REDIS_URL": "redis://:hunter2/x@127.0.0.1"}, "percent-encoding any password"),
        ({"DYNO": "web.1"}, "Heroku wipes a dyno's disk at each restart, and SQLite with it: set REDIS_URL"),
        ({"SAYSO_APP": "missing.py"}, "There is no file missing.py"),
        ({"SAYSO_APP": "app"}, "app is not an app"),
        ({"SAYSO_APP": "no_such_module:agent"}, "no_such_module could not be loaded"),
    ],
)
async def test_a_wrong_setting(environment, changes, said):
    assert said in await refusal(environment | changes)


@pytest.mark.parametrize(
    ("source", "said"),
    [("x = 1", "defines no agent"), ("\n1 / 0", "line 2): ZeroDivisionError"), ("def (", "SyntaxError")],
)
async def test_a_broken_app(environment, source, said):
    Path("broken.py").write_text(source)
    assert said in await refusal(environment | {"SAYSO_APP": "broken.py"})


@pytest.mark.parametrize("role", ["web", "worker"])
async def test_a_role_without_redis(environment, role):
    assert "set REDIS_URL or SAYSO_DATABASE_URL, or leave --role out" in await refusal(environment, role)


async def test_redis_that_is_not_running(environment):
    url = f"redis://:hunter2@127.0.0.1:{free_port()}"
    assert "check REDIS_URL, and that Redis is running" in await refusal(environment | {"REDIS_URL": url})


async def test_redis_that_evicts(environment, tmp_path):
    with RedisServer(tmp_path, "--maxmemory-policy", "volatile-lru") as redis:
        assert "`noeviction`" in await refusal(environment | {"REDIS_URL": redis.url})


@asynccontextmanager
async def altering(redis, pattern, replacement):
    """The URL of a proxy that alters what passes, either way."""

    async def copy(source, sink):
        with closing(sink), suppress(ConnectionError):
            while data := await source.read(2**16):
                sink.write(re.sub(pattern, replacement, data))

    async def connected(reader, writer):
        answers, commands = await asyncio.open_connection("127.0.0.1", redis.port)
        await asyncio.gather(copy(reader, commands), copy(answers, writer))

    async with await asyncio.start_server(connected, "127.0.0.1") as proxy:
        yield f"redis://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"


async def test_redis_that_is_too_old(environment, redis_server):
    async with altering(redis_server, rb"redis_version:\d\.\d", b"redis_version:6.0") as url:
        said = await refusal(environment | {"REDIS_URL": url})
    assert re.fullmatch(r"Redis 6\.0\.\d+ is too old, .*: upgrade to 6\.2 or later, or to Valkey\.", said)


async def test_redis_that_hides_its_version_is_judged_by_what_it_can_do(environment, tmp_path, caplog):
    with RedisServer(tmp_path, "--rename-command", "INFO", "") as redis:
        async with open_store(Settings.read({"REDIS_URL": redis.url}), serving=True):
            assert "does not allow INFO" in caplog.text
        async with altering(redis, b"BYSCORE", b"UNKNOWN") as url:
            assert "This Redis is too old" in await refusal(environment | {"REDIS_URL": url})


@pytest.mark.parametrize("option", ["socket_timeout=soon", "colour=red", "ssl_cert_reqs=none"])
async def test_a_wrong_option_in_the_redis_url(environment, tmp_path, option):
    with RedisServer(tmp_path) as redis:
        said = await refusal(environment | {"REDIS_URL": f"{redis.url}?{option}"})
    assert "REDIS_URL has a wrong option" in said
    assert option.partition("=")[0] in said


async def test_a_port_in_use(environment):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "set HOST or PORT" in await refusal(environment | {"PORT": str(taken.getsockname()[1])})


async def test_a_data_folder_that_is_a_file(environment):
    Path("data").touch()
    assert "set SAYSO_DATA to a writable folder" in await refusal(environment | {"SAYSO_DATA": "data"})


def assert_stopped(result, said):
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith(f"sayso: {said}")
    assert is_one_sentence(result.stderr.strip())


async def test_the_command_reads_dotenv_and_names_swapped_tokens(sayso, slack, environment):
    swapped = environment | {"SLACK_BOT_TOKEN": slack.app_token, "SLACK_APP_TOKEN": slack.bot_token}
    Path(".env").write_text("".join(f'export {k}="{v}"\r\n' for k, v in swapped.items()), "utf-8-sig")
    assert_stopped(await sayso("run"), "SLACK_BOT_TOKEN and SLACK_APP_TOKEN are swapped")


async def test_the_command_names_an_app_that_raises(sayso, environment):
    Path("app.py").write_text("import os\nraise ValueError(os.environ['OPENAI_API_KEY'])")
    result = await sayso("run", "app.py", **environment)
    assert_stopped(result, "app.py could not be loaded (app.py, line 2): ValueError: [secret]")


async def test_the_command_refuses_a_folder_that_another_process_serves(sayso, environment):
    async with open_store(Settings.read(environment), serving=True):
        assert_stopped(await sayso("run", **environment), "Another process is serving from .sayso")
