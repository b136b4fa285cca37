"""`sayso doctor`."""

import asyncio
import json

import typer

from sayso.adapters.cli.options import AsJson
from sayso.adapters.cli.start import App, redacted, start
from sayso.adapters.doctor.findings import Report, Status, failed
from sayso.adapters.settings import SetupError
from sayso.core.text import printable

_COLOURS: dict[Status, str] = {"ok": "green", "warning": "yellow", "failed": "red", "skipped": "bright_black"}


def doctor(app: App = None, as_json: AsJson = False) -> None:
    """Check the app, Slack, email, the models and the store. It sends no message, and runs no tool."""
    from sayso.adapters.doctor.checks import examine

    try:
        settings = start()
    except SetupError as error:
        # Going on with a default in its place could send a key to the wrong host.
        report = {"settings": [failed(str(error))]}
    else:
        report = asyncio.run(examine(app or settings.app, settings))
    failures = sum(finding.status == "failed" for findings in report.values() for finding in findings)
    (_print_json if as_json else _print_text)(report, failures)
    raise typer.Exit(1 if failures else 0)


def _print_json(report: Report, failures: int) -> None:
    rows = [
        {"check": check, "status": finding.status, "text": redacted(finding.text)}
        for check, findings in report.items()
        for finding in findings
    ]
    print(json.dumps({"ok": not failures, "findings": rows}, indent=2))


def _print_text(report: Report, failures: int) -> None:

    for check, findings in report.items():
        typer.secho(check.replace("_", " ").capitalize(), bold=True)
        for finding in findings:
            status = typer.style(f"{finding.status:7}", fg=_COLOURS[finding.status])
            typer.echo(f"  {status}  {' '.join(printable(redacted(finding.text)).split())}")
    typer.secho(f"\n{failures} to fix." if failures else "\nReady for `sayso run`.", bold=True)
