"""`sayso dev`."""

import asyncio
from typing import Annotated

import typer

from sayso.adapters.app.loading import default_app
from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.start import App


def dev(
    app: App = None,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="The page's port.", show_default="PORT, 3000 or a free one"),
    ] = None,
    open_browser: Annotated[
        bool, typer.Option("--open/--no-open", help="Open the page in a browser.")
    ] = True,
) -> None:
    """Try the agent in a pretend Slack in your browser. Its tools really run."""
    from sayso.adapters.sandbox.environment import configured
    from sayso.adapters.sandbox.outline import EXAMPLE
    from sayso.adapters.sandbox.server import serve

    # The other settings are the worker's to read, so that a mistake in one shows on the page.
    wanted = ("SAYSO_APP",) if port is not None else ("SAYSO_APP", "PORT")
    settings = Settings.read({name: value for name, value in configured().items() if name in wanted})
    if "port" in settings.model_fields_set:
        port = settings.port
    asyncio.run(serve(app or settings.app or default_app() or EXAMPLE, port=port, open_browser=open_browser))
