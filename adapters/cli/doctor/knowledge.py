"""Read each knowledge folder as a worker would, and name the files that it leaves out."""

import asyncio

from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor.app import LoadedApp
from sayso.adapters.cli.doctor.findings import (
    DEADLINE_SECONDS,
    Finding,
    Findings,
    failed,
    ok,
    skipped,
    warning,
)
from sayso.tools.knowledge import Knowledge

_PATIENCE = DEADLINE_SECONDS - 5


async def knowledge(app: LoadedApp, settings: Settings) -> Findings:
    for findings in await asyncio.gather(*(_read(each, settings) for each in app.bot.knowledge)):
        for finding in findings:
            yield finding


async def _read(options: Knowledge, settings: Settings) -> list[Finding]:
    from sayso.tools.knowledge.folder import IndexedFolder

    problems: list[str] = []
    async with IndexedFolder(options, settings, problems.append).running() as folder:
        is_whole = await folder.refresh(_PATIENCE)
    count = len(folder.searched)
    files = f"{count:,} {'file' if count == 1 else 'files'} in {options.folder}"
    if not is_whole:
        summary = skipped(f"{options.name} read {files} in {_PATIENCE:g} s. The rest are not checked.")
    elif count:
        summary = ok(f"{options.name} searches {files}.")
    else:
        summary = failed(f"{options.name} can read no file in {options.folder}: add or mend one.")
    return [summary, *map(warning, problems)]
