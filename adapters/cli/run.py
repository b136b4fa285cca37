"""`sayso dev`, `sayso run` and `sayso chat`."""

import asyncio
from typing import Annotated, Literal

import typer

from sayso.adapters.app.loading import default_app, load_app, pause_gc, require_agent
from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.bootstrap import configure
from sayso.adapters.cli.options import App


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
    """Try the agent in a pretend Slack in your browser. Its tools really run.

    It reloads when you save .env, or a .py, .toml, .md, .jinja or .txt file under the app's folder. Hidden
    folders, virtualenvs, data, build, dist and node_modules are not watched. An action in flight gets 10
    seconds to finish.
    """
    from sayso.adapters.sandbox.reports import EXAMPLE
    from sayso.adapters.sandbox.server import serve
    from sayso.adapters.sandbox.supervisor import user_environment

    # The other settings are the worker's to read, so that a mistake in one shows on the page.
    wanted = ("SAYSO_APP",) if port is not None else ("SAYSO_APP", "PORT")
    settings = Settings.read({name: value for name, value in user_environment().items() if name in wanted})
    if "port" in settings.model_fields_set:
        port = settings.port
    asyncio.run(serve(app or settings.app or default_app() or EXAMPLE, port=port, open_browser=open_browser))


def run(
    app: App = None,
    role: Annotated[
        Literal["all", "web", "worker"], typer.Option(help="Listen (web), work (worker), or both.")
    ] = "all",
) -> None:
    """Serve every configured channel."""
    resume_gc = pause_gc()
    from sayso.adapters.app.wiring import serve

    settings = configure()
    asyncio.run(serve(load_app(app or settings.app), settings, role=role, on_ready=resume_gc))


def chat(app: App = None) -> None:
    """Talk to the agent in the terminal. Its tools really run."""
    from rich.console import Console

    from sayso.adapters.app.models import has_model, require_models
    from sayso.adapters.app.wiring import open_runtime
    from sayso.adapters.cli.chat import hold_chat
    from sayso.models.scripted import DemoModel

    settings, console = configure(), Console()
    bot = load_app(app or settings.app)
    require_agent(bot, "chat with")
    if is_real := has_model(bot, settings):
        require_models(bot, settings)

    async def converse() -> None:
        async with open_runtime(bot, settings, model=None if is_real else DemoModel()) as runtime:
            scripted = "a scripted model (set OPENAI_API_KEY for a real one)"
            model = runtime.model_for(bot.agent).name if is_real else scripted
            console.print(f"{bot.agent.name}, on {model}. Ctrl-D ends the chat.", style="dim", markup=False)
            await hold_chat(runtime, console)

    asyncio.run(converse())
