"""An export for an auditor: the signed record and the logs, unencrypted, with no file, secret or memory."""

import json
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from datetime import datetime

from sayso.records.exports import ExportFile, Item, Log, LongLog, Shelf, Value, paged_log
from sayso.records.history import Progress
from sayso.records.paging import text_pages
from sayso.records.signed.chain import block_at, blocks, last_block
from sayso.records.signed.claims import Claims, date_of
from sayso.records.signed.moving import is_part_of_record
from sayso.records.spool import throwaway_cipher
from sayso.runtime import operation_log
from sayso.store.catalogue import BLOCKS, LAST_BLOCK, OPERATIONS, SEALED
from sayso.store.damage import skippable
from sayso.store.keyvalue import raw
from sayso.store.protocol import Store
from sayso.store.seals import Sealed, SignedBlock, links, name_of
from sayso.store.sqlite import SqliteStore


async def items_for_auditor(
    store: Store, since: datetime | None, progress: Progress
) -> AsyncIterator[Item | LongLog]:
    """Yield the record, and each log that was written to or sealed since a time.

    The bot may be running. The blocks are read first, so that each log is at least as long as its seals. A
    thread that is erased meanwhile then shows as missing, and the export must be made again.
    """
    with ExitStack() as stack:
        claims, last = Claims(stack), await last_block(store)
        async for number, signed in blocks(store, 1, last.block.number if last else 0):
            if signed:
                if since:
                    claims.add(signed.block)
                yield _as_item(number, signed)
        if last:
            yield Value(key=LAST_BLOCK.name(), value=LAST_BLOCK.codec.dump(last))
        yield Shelf(name=OPERATIONS.name(), shelf=await raw(store).shelf(OPERATIONS.name()))
        thread_ids = await store.every_thread()
        for done, thread_id in enumerate(thread_ids, 1):
            items: list[Item | LongLog] = []
            with ExitStack() as held:
                with skippable(thread_id):
                    sealed, texts = await SEALED.at(thread_id).get(store), text_pages(store, thread_id)
                    is_wanted = not (since and await _is_over_by(store, thread_id, claims, since))
                    if is_wanted and (log := await paged_log(thread_id, texts, {}, held)):
                        items = [log, *_noted(thread_id, sealed)]
                for item in items:
                    yield item
            progress(done, len(thread_ids))
    for item in _noted(operation_log.LOG_ID, await SEALED.at(operation_log.LOG_ID).get(store)):
        yield item


async def _is_over_by(store: Store, thread_id: str, claims: Claims, since: datetime) -> bool:
    """Whether a log was last written to and last sealed before a time."""
    first, last = list[str](), ""
    async for texts in text_pages(store, thread_id):
        first, last = first or texts[:1], texts[-1]
    claim = claims.of(name_of(links(thread_id, first)[0])) if first else None
    return bool(claim and claim.heads and max(claim.last_sealed, date_of(last)) < since)


def _as_item(number: int, signed: SignedBlock) -> Shelf:
    entry = block_at(number)
    return Shelf(name=entry.name, shelf={entry.key or "": BLOCKS.codec.dump(signed)})


def _noted(log_id: str, sealed: Sealed | None) -> list[Value]:
    return [Value(key=SEALED.name(log_id), value=SEALED.codec.dump(sealed))] if sealed else []


@asynccontextmanager
async def opened(file: ExportFile, progress: Progress) -> AsyncIterator[Store]:
    """Load an export's logs and its record into an encrypted temporary store, just as the file has them."""
    store = await SqliteStore.open(None, may_spill=True)
    store.cipher = throwaway_cipher()
    try:
        for item in file.items(progress):
            if isinstance(item, Log):
                texts = [(str(seq), json.dumps(event)) for seq, event in enumerate(item.events)]
                await store.append_texts(item.id, texts, at=date_of(texts[-1][1]), expect=0)
            elif isinstance(item, Value) and is_part_of_record(item.key):
                await store.put(item.key, item.value)
            elif isinstance(item, Shelf) and is_part_of_record(item.name):
                for key, text in item.shelf.items():
                    await store.put(item.name, text, key=key)
        yield store
    finally:
        await store.close()
