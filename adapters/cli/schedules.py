"""`sayso schedules`: see when each fires, and fire one now."""

import secrets
from datetime import UTC, datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import typer

from sayso.adapters.app.loading import load_app
from sayso.adapters.app.stores import STORE_VARIABLES, has_store
from sayso.adapters.app.triggers import firing_id, mark_of, start_schedule, thread_id_of
from sayso.adapters.cli.bootstrap import configure, failing_if_partial, run_on_store
from sayso.adapters.cli.options import App, AsJson
from sayso.adapters.cli.output import print_json
from sayso.errors import SetupError
from sayso.runtime.runtime import Runtime
from sayso.store.catalogue import ScheduleMark
from sayso.triggers import Schedule, firings

app = typer.Typer(help="Look at and fire schedules.", no_args_is_help=True)


def _summary(schedule: Schedule, mark: ScheduleMark | None) -> dict[str, Any]:
    zone, fired = ZoneInfo(schedule.timezone), mark if mark and mark.fired else None
    return {
        "name": schedule.name,
        "cron": schedule.cron,
        "timezone": schedule.timezone,
        "post_to": schedule.post_to,
        "next": next(firings(schedule, after=datetime.now(UTC))).astimezone(zone).isoformat(),
        "last": fired.at.astimezone(zone).isoformat() if fired else None,
        "last_thread": thread_id_of(schedule, firing_id(fired.at)) if fired else None,
    }


@app.command("list")
@failing_if_partial()
def list_schedules(app: App = None, as_json: AsJson = False) -> None:
    """List the app's schedules, with the next and last firing of each in its own time zone."""
    settings = configure()
    schedules = load_app(app or settings.app).schedules

    async def summaries(runtime: Runtime) -> list[dict[str, Any]]:
        return [_summary(schedule, await mark_of(runtime.store, schedule)) for schedule in schedules]

    rows = run_on_store(summaries, settings)
    if as_json:
        print_json(rows)
        return
    for row in rows:
        print("{name}  {cron}  {timezone}  {to}".format(**row, to=row["post_to"] or "(no channel)"))
        print(f"  next {row['next']}, last {row['last'] or 'never'}")
    if not rows:
        print("This app has no schedules. Name another, or add some with Bot(schedules=).")


@app.command()
def run(
    name: Annotated[str, typer.Argument(help="A name from `sayso schedules list`.")],
    app: App = None,
    as_json: AsJson = False,
) -> None:
    """Fire a schedule now, besides its usual times. The running bot does the work."""
    settings = configure()
    schedules = {schedule.name: schedule for schedule in load_app(app or settings.app).schedules}
    if name not in schedules:
        raise SetupError(f"There is no schedule {name}: this app has {', '.join(schedules) or 'none'}.")
    if not has_store(settings):
        raise SetupError(f"No bot has run with {settings.data}: start one, or set {STORE_VARIABLES}.")
    by_hand = f"by-hand-{secrets.token_hex(4)}"
    thread_id, _ = run_on_store(lambda runtime: start_schedule(runtime, schedules[name], by_hand), settings)
    if as_json:
        print_json({"id": thread_id})
    else:
        print(f"Fired {name}. The bot will take up {thread_id}.")
