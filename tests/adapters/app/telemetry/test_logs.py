import json
import logging.handlers
import warnings

import pytest

from sayso.adapters.cli.bootstrap import configure
from tests.support.operated import operated
from tests.support.shop import shop

SECRET = 'hunter2-"quoted"-0123456789'
app_log = logging.getLogger("app")


@pytest.fixture
def start_logging(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SHOP_PASSWORD", SECRET)
    monkeypatch.setattr(logging.root, "handlers", [])

    def start_logging(log_format):
        monkeypatch.setenv("SAYSO_LOG_FORMAT", log_format)
        configure()

    yield start_logging
    logging.captureWarnings(False)
    logging.getLogger("sayso").setLevel(logging.NOTSET)


def records(capsys):
    return [json.loads(line) for line in capsys.readouterr().err.splitlines()]


async def test_whatever_is_logged_during_a_step_has_its_ids(start_logging, capsys, tmp_path):
    start_logging("json")
    agent = shop(lambda amount: app_log.warning("Giving it."))
    async with operated(agent, tmp_path, SAYSO_LOG_FORMAT="json") as bot:
        thread = await bot.thread(await bot.ask("give $5"))
        app_log.warning("Outside any step.")

    model, own, tool, _, outside = records(capsys)[-5:]
    ids = {
        "thread_id": thread.id,
        "run_id": thread.runs.current.id,
        "call_id": next(iter(thread.calls.by_id)),
    }
    assert own.items() >= {**ids, "logger": "app", "level": "WARNING", "message": "Giving it."}.items()
    assert tool.items() >= {**ids, "tool": "coupon", "outcome": "ok"}.items()
    assert (model["thread_id"], model["model"], "call_id" in model) == (thread.id, "gpt-4o", False)
    assert model["input_tokens"] > 0
    assert list(outside) == ["time", "level", "logger", "message"]


def test_a_record_is_one_line_of_json_with_no_secret_in_any_field(start_logging, capsys):
    start_logging("json")
    extra = {"login": {"password": SECRET}, "count": 3, "ratio": float("nan"), "level": "forged"}
    app_log.error("Two\nlines \ud800 %s", SECRET, exc_info=ValueError(SECRET), extra=extra)
    warnings.warn("A library's warning.", stacklevel=1)

    record, warning = records(capsys)
    assert "hunter2" not in str(record)
    assert record["exception"] == "ValueError: [secret]"
    assert (record["level"], record["count"], record["ratio"]) == ("ERROR", 3, "nan")
    assert "A library's warning." in warning["message"]


def test_text_is_redacted_too(start_logging, capsys):
    start_logging("text")
    app_log.warning("It is %s.", SECRET)
    assert capsys.readouterr().err.endswith(" WARNING It is [secret].\n")


def test_an_apps_own_handler_gets_no_secret(start_logging):
    start_logging("text")
    tracker = logging.handlers.BufferingHandler(10)
    logging.root.addHandler(tracker)
    logging.getLogger("sayso").warning("With %s", SECRET, exc_info=RuntimeError(SECRET))
    (record,) = tracker.buffer
    assert (record.getMessage(), record.exc_text) == ("With [secret]", "RuntimeError: [secret]")
    assert record.exc_info is None
