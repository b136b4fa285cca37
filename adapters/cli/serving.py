"""`sayso run` and `sayso chat`."""

import asyncio
from typing import Annotated, Literal

import typer

from sayso.adapters.app import garbage
from sayso.adapters.app.loading import load_app
from sayso.adapters.cli.start import App, start


def run(
    app: App = None,
    role: Annotated[
        Literal["all", "web", "worker"], typer.Option(help="Listen (web), work (worker), or both.")
    ] = "all",
) -> None:
    """Serve every configured channel."""
    garbage.wait_until_up()
    from sayso.adapters.app.wiring import serve

    settings = start()
    asyncio.run(serve(load_app(app or settings.app), settings, role=role))


def chat(app: App = None) -> None:
    """Talk to the agent in the terminal. Its tools really run."""
    from rich.console import Console

    from sayso.adapters.app.wiring import open_runtime
    from sayso.adapters.cli import terminal
    from sayso.models.scripted import DemoModel

    settings, console = start(), Console()
    bot = load_app(app or settings.app)

    async def converse() -> None:
        async with open_runtime(bot, settings, model=None if settings.has_model else DemoModel()) as runtime:
            model = (
                runtime.model_for(bot.agent).name
                if settings.has_model
                else "a scripted model (set OPENAI_API_KEY for a real one)"
            )
            console.print(f"{bot.agent.name}, on {model}. Ctrl-D ends the chat.", style="dim", markup=False)
            await terminal.chat(runtime, console)

    asyncio.run(converse())
