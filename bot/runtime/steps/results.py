"""Turn what a tool returned into its outcome."""

from functools import partial

from sayso.core.context.messages import Attachment
from sayso.core.events import ToolFinished
from sayso.core.text import well_formed
from sayso.runtime.steps.invocation import Invocation
from sayso.store import files
from sayso.tools.context import File
from sayso.tools.returned import Result
from sayso.tools.secrecy import references_in


async def succeeded(invocation: Invocation, call: str, attempt: str, result: Result) -> ToolFinished:
    runtime, shelf = invocation.journal.runtime, invocation.journal.thread.place.id
    text = invocation.excerpt(result.text, is_whole=result.is_whole)
    for reference in filter(result.secrets.__contains__, references_in(text)):
        await runtime.retry_store(partial(runtime.store.shelve, shelf, reference, result.secrets[reference]))
    if not result.files:
        return ToolFinished(call=call, attempt=attempt, status="ok", text=text)
    kept = [await _keep(invocation, file) for file in result.files]
    rest = [text] if text else []
    told = invocation.journal.agent.render("files", rest=rest, files=kept, limit=runtime.limits.file_bytes)
    sendable = tuple(file for file in kept if file.key)
    return ToolFinished(call=call, attempt=attempt, status="ok", text=told, files=sendable)


async def _keep(invocation: Invocation, file: File) -> Attachment:
    runtime, content = invocation.journal.runtime, file.content
    name = " ".join(well_formed(str(file.name)).replace("\\", "/").rpartition("/")[2].split())[:200] or "file"
    content = content if isinstance(content, bytes) else str(content)
    if len(content) > runtime.limits.file_bytes:
        return Attachment(name=name)
    data = content if isinstance(content, bytes) else invocation.redact(content).encode()
    if not 0 < len(data) <= runtime.limits.file_bytes:
        return Attachment(name=name)
    return await runtime.retry_store(
        partial(files.keep, runtime.store, invocation.journal.thread, name, data)
    )
