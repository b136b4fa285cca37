"""The `sayso doctor` command, and how it prints its findings."""

import asyncio
from functools import partial
from typing import Annotated

import typer

from sayso.adapters.cli.bootstrap import configure, redacted
from sayso.adapters.cli.doctor.findings import Finding, Report, Status, failed
from sayso.adapters.cli.options import App, AsJson
from sayso.adapters.cli.output import print_json
from sayso.core.text import printable
from sayso.errors import SetupError

_COLOURS: dict[Status, str] = {"ok": "green", "warning": "yellow", "failed": "red", "skipped": "bright_black"}

Live = Annotated[
    str | None,
    typer.Option(
        metavar="#CHANNEL|ADDRESS",
        help="Instead, send one real request there, and follow it until a person has answered.",
        show_default=False,
    ),
]
Wait = Annotated[int, typer.Option(min=1, max=3600, help="With --live, the seconds to wait for the answer.")]


def doctor(app: App = None, as_json: AsJson = False, live: Live = None, wait: Wait = 300) -> None:
    """Check the app, its channels, the models and the store. It runs no tool, and sends only with --live.

    With --json it prints `ok` and `findings`. Each finding has a `check`, a `text` and a `status`: ok,
    warning, failed or skipped.
    """
    from sayso.adapters.cli.doctor.checks import examine, examine_live

    try:
        settings = configure()
    except SetupError as error:
        # Going on with a default in its place could send a key to the wrong host.
        report = {"settings": [failed(str(error))]}
    else:
        if live is None:
            report = asyncio.run(examine(app or settings.app, settings))
        else:
            # A person must act on these as they come.
            show = partial(_print_finding, err=as_json)
            report = asyncio.run(examine_live(live, settings, seconds=wait, show=show))
    failures = sum(finding.status == "failed" for findings in report.values() for finding in findings)
    (_print_json if as_json else _print_text)(report, failures)
    raise typer.Exit(1 if failures else 0)


def _print_json(report: Report, failures: int) -> None:
    rows = [
        {"check": check, "status": finding.status, "text": redacted(finding.text)}
        for check, findings in report.items()
        for finding in findings
    ]
    print_json({"ok": not failures, "findings": rows})


def _print_text(report: Report, failures: int) -> None:
    for check, findings in report.items():
        if check != "live":
            typer.secho(check.replace("_", " ").capitalize(), bold=True)
            for finding in findings:
                _print_finding(finding)
    passed = "It works." if "live" in report else "Ready for `sayso run`."
    typer.secho(f"\n{failures} to fix." if failures else f"\n{passed}", bold=True)


def _print_finding(finding: Finding, *, err: bool = False) -> None:
    status = typer.style(f"{finding.status:7}", fg=_COLOURS[finding.status])
    typer.echo(f"  {status}  {' '.join(printable(redacted(finding.text)).split())}", err=err)
