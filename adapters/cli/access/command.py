"""The `sayso access` command, and the table that it prints."""

import asyncio
import shutil
import sys
import textwrap
from itertools import groupby
from typing import TYPE_CHECKING

from sayso.adapters.cli.bootstrap import configure
from sayso.adapters.cli.options import App, AsCsv, AsJson
from sayso.adapters.cli.output import print_json, print_rows, print_text
from sayso.core.text import listed
from sayso.errors import SetupError

if TYPE_CHECKING:
    from sayso.adapters.cli.access.rights import Right

_WIDEST = 120


def access(
    app: App = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Print who may do and approve what, from the app and the settings. It runs no tool and no callback.

    It starts the app's MCP servers, and asks Slack for groups. It exits with 1 if a server lists no tools.
    """
    from sayso.adapters.cli.access.rights import Right, review

    if as_csv and as_json:
        raise SetupError("--csv and --json are different formats: give one of them.")
    settings = configure()
    rights, findings = asyncio.run(review(app or settings.app, settings))
    if as_json:
        print_json(rights)
    elif as_csv:
        print_rows(Right, rights, as_csv=True)
    else:
        _print_table(rights)
    sys.stdout.flush()
    for finding in findings:
        if finding.status == "warning":
            print(f"sayso: {finding.text}", file=sys.stderr)
    if missing := [finding.text for finding in findings if finding.status == "failed"]:
        raise SetupError(f"The result is not complete. {' '.join(missing)}")


def _print_table(rights: list["Right"]) -> None:
    """Print a heading for each subject, and under it a row for each right."""
    column = max(len(_may(right)) for right in rights) + 4
    room = max(min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST) - column, 30)
    for (kind, name, agent), its_rights in groupby(rights, lambda each: (each.kind, each.name, each.agent)):
        print_text("", f"{kind.capitalize()} {name}{f', of {agent}' if agent not in ('', name) else ''}")
        for right in its_rights:
            paragraphs = [_holders(right), ", ".join(right.people), " ".join(right.notes)]
            lines = (
                line
                for text in paragraphs
                for line in textwrap.wrap(text, room, break_long_words=False, break_on_hyphens=False)
            )
            print_text(f"  {_may(right)}".ljust(column), "\n".join(lines))


def _may(right: "Right") -> str:
    return right.may + (f" (stage {right.stage})" if (right.stages or 1) > 1 else "")


def _holders(right: "Right") -> str:
    named = listed([*right.who, *filter(None, [right.others])], "or" if right.quorum else "and") or "nobody"
    return f"{right.quorum} of {named}" if (right.quorum or 1) > 1 else named
