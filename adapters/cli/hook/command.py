"""`sayso hook` as `--help` describes it. The program itself goes straight to `gate`, without typer."""

from typing import Annotated

import typer


def hook(
    policy: Annotated[str, typer.Option(help="The server's policy, which says what asks, and whom.")],
    on_behalf_of: Annotated[str | None, typer.Option(help="The address of the agent's user.")] = None,
    timeout: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="When to give up and deny. Keep it 10 or more below the agent's own timeout.",
            show_default="540, or 25 for Cursor",
        ),
    ] = None,
) -> None:
    """Gate a tool call of Claude Code, Codex or Cursor, given as JSON on stdin. Any fault blocks it."""
    from sayso.adapters.cli.hook import gate

    given = {"--policy": policy, "--on-behalf-of": on_behalf_of, "--timeout": timeout}
    raise typer.Exit(gate.main([f"{flag}={value}" for flag, value in given.items() if value is not None]))
