"""The sandbox's worker process. It serves as `sayso run` does, reports to its parent, and can be crashed."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial, wraps
from pathlib import Path
from typing import Any

from sayso.adapters.app import wiring
from sayso.adapters.app.loading import load_app, pause_gc
from sayso.adapters.app.models import endpoint, has_model
from sayso.adapters.app.triggers import triggers_of
from sayso.adapters.cli.bootstrap import configure, redacted
from sayso.adapters.sandbox.reports import (
    CRASH_FLAG,
    AppSummary,
    Report,
    approvers_of,
    group_sizes,
    made_up_token,
    unlisted_policies,
)
from sayso.errors import SetupError
from sayso.models.scripted import DemoModel
from sayso.runtime.runtime import log
from sayso.tools import user_code
from sayso.tools.approval import Approval, approver_list
from sayso.tools.tool import Tool
from sayso.triggers import destination

SendReport = Callable[[Report], None]


def main(app: str) -> None:
    send_report = _attach_to_parent()
    try:
        _serve(app, send_report)
    except SetupError as error:
        send_report(Report(problem=redacted(str(error))))
    except Exception as error:
        log.exception("%s could not start.", app)
        send_report(Report(problem=redacted(f"{app} could not start: {type(error).__name__}: {error}")))
    # A thread that the app left running must not hold up the next worker.
    os._exit(0)


def _serve(app: str, send_report: SendReport) -> None:
    resume_gc = pause_gc()
    settings = configure()
    bot = load_app(app, make_token=partial(made_up_token, settings))
    if unlisted_policies(bot) and not settings.api_token:
        settings = settings.model_copy(update={"api_token": made_up_token(settings, "SAYSO_API_TOKEN")})
    model = endpoint(bot.agent, settings).name if has_model(bot, settings) else None
    send_report(Report(summary=AppSummary.of(app, bot, model=model, settings=settings)))
    for place in filter(None, map(destination, triggers_of(bot))):
        if place.adapter == "slack":
            send_report(Report(card_channel=place.channel))
    flag = settings.data / CRASH_FLAG

    def instrumented(tool: Tool[..., Any]) -> Tool[..., Any]:
        if policy := tool.approval:  # An MCP server's tools are not in the summary.
            for stage in policy.stages:
                send_report(Report(people=approvers_of(policy, settings), card_channel=stage.post_to))
        return _reporting_approvers(_crashable(tool, flag, send_report), send_report)

    bot = bot.with_tools(instrumented)
    asyncio.run(wiring.serve(bot, settings, model=None if model else DemoModel(), on_ready=resume_gc))


def _crashable(tool: Tool[..., Any], flag: Path, send_report: SendReport) -> Tool[..., Any]:
    """Wrap a tool so that, if the flag is set, the process dies between its effect and the record of it."""
    if tool.read_only:
        return tool

    async def function(**values: Any) -> Any:
        result = await user_code.call(tool.function, values)
        if flag.exists() and flag.read_text() in ("", *values.values()):
            flag.unlink(missing_ok=True)
            send_report(Report(dying_after=tool.name))
            _die()
        return result

    return replace(tool, function=function)


def _reporting_approvers(tool: Tool[..., Any], send_report: SendReport) -> Tool[..., Any]:
    """Wrap each stage's `by` function to report whom it names, so that the page can make those people up."""

    def reporting(by: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(by)
        async def report(**values: Any) -> Any:
            named = approver_list(await user_code.call(by, values))
            send_report(Report(people=group_sizes(named, tool.approval)))
            return named

        return report

    def wrapped(stage: Approval) -> Approval:
        by = reporting(stage.by) if callable(stage.by) else stage.by
        return replace(stage, by=by, then=[wrapped(later) for later in stage.then])

    return replace(tool, approval=wrapped(tool.approval)) if tool.approval else tool


def _attach_to_parent() -> SendReport:
    """Take standard input and output away from the app, whose prints then go to the terminal."""
    parent_pipe, reports = os.dup(0), os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if sys.platform != "win32":  # The parent learns of our death when this closes, so no fork may keep it.
        os.register_at_fork(after_in_child=reports.close)

    def die_with_parent() -> None:
        os.read(parent_pipe, 1)  # Nothing is ever written, so this returns when the parent is gone.
        _die()

    threading.Thread(target=die_with_parent, daemon=True).start()
    return lambda report: print(report.model_dump_json(), file=reports, flush=True)


def _die() -> None:
    os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))  # On Windows, SIGTERM is as abrupt.


if __name__ == "__main__":
    main(sys.argv[1])
