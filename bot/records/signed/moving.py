"""Decide whether a move between stores brings its record along. A store has only one."""

from collections.abc import Mapping

from sayso.records.signed.chain import block_at, blocks, last_block
from sayso.runtime import operation_log
from sayso.store.catalogue import BLOCKS, LAST_BLOCK, OPERATIONS, SEALED
from sayso.store.protocol import Store
from sayso.store.seals import Operation

_INDEXES = (BLOCKS, LAST_BLOCK, OPERATIONS, SEALED)


def is_part_of_record(name: str) -> bool:
    return any(index.covers(name) for index in _INDEXES)


async def continues(store: Store, digests: Mapping[int, str]) -> bool:
    """Whether the store's record and the one with these blocks are one and the same, as after a repeat."""
    ours = await last_block(store)
    if not (ours and digests):
        return False
    shared = ours if ours.block.number <= max(digests) else await block_at(max(digests)).get(store)
    return shared is not None and shared.digest == digests.get(shared.block.number)


async def give_way(store: Store) -> list[Operation] | None:
    """Remove the record of a store that has never held a thread, and return its operations.

    Return None, and change nothing, if it has held one.
    """
    last, operations = await last_block(store), await operation_log.read(store)
    if await store.threads(limit=1):
        return None
    length, logs = last.block.number if last else 0, set[str]()
    async for _, signed in blocks(store, 1, length):
        logs.update(seal.log for seal in (signed.block.seals if signed else ()))
        if signed is None or len(logs) > bool(operations):
            return None
    await LAST_BLOCK.at().delete(store)
    await SEALED.at(operation_log.LOG_ID).delete(store)
    for number in range(length, 0, -1):
        await block_at(number).delete(store)
    for key in await OPERATIONS.all(store):
        await OPERATIONS.at(key).delete(store)
    return operations
