"""Read the chain of signed blocks, and add to it."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import TYPE_CHECKING

from sayso.core.record import replace
from sayso.errors import SetupError
from sayso.records.paging import text_pages
from sayso.runtime import operation_log
from sayso.runtime.runtime import Runtime, log
from sayso.store.catalogue import BLOCKS, LAST_BLOCK, OPERATIONS
from sayso.store.damage import Damaged, skippable
from sayso.store.index import Entry
from sayso.store.keyvalue import raw
from sayso.store.overfilling import even_if_full
from sayso.store.protocol import Store
from sayso.store.seals import Block, SignedBlock

if TYPE_CHECKING:
    from sayso.store.signing import Signer

_BLOCKS_ON_A_SHELF = 100


def block_at(number: int) -> Entry[SignedBlock]:
    return BLOCKS.at(f"{number:012}", shelf=str(number // _BLOCKS_ON_A_SHELF))


async def last_block(store: Store) -> SignedBlock | None:
    """Return the end of the chain, or None if signing has not begun."""
    last = None
    with suppress(Damaged):
        last = await LAST_BLOCK.at().get(store)
    # That copy is written second, so it can be behind.
    while following := await block_at(last.block.number + 1 if last else 1).get(store):
        if last and following.block.number <= last.block.number:
            raise Damaged(f"Block {last.block.number + 1} of the record", "it is out of place", "report it")
        last = following
    return last


async def blocks(store: Store, first: int, last: int) -> AsyncIterator[tuple[int, SignedBlock | None]]:
    """Yield the blocks with these numbers and those between. None stands for one that is gone or damaged."""
    for shelf in range(first // _BLOCKS_ON_A_SHELF, last // _BLOCKS_ON_A_SHELF + 1):
        found, start = await raw(store).shelf(BLOCKS.name(str(shelf))), shelf * _BLOCKS_ON_A_SHELF
        for number in range(max(first, start), min(last + 1, start + _BLOCKS_ON_A_SHELF)):
            entry, signed = block_at(number), None
            if text := found.get(entry.key or ""):
                with skippable(entry.name):
                    signed = entry.parse(text)  # One at a time, since each is then many times larger.
            yield number, signed
            if not found:  # A forged `last` may be any number.
                return


async def texts_of(store: Store, log_id: str, after: int = 0) -> list[str]:
    """Return the JSON of a thread's events, or of the operators' operations."""
    if log_id == operation_log.LOG_ID:
        return [OPERATIONS.codec.dump(each) for each in await operation_log.read(store)][after:]
    return await store.texts(log_id, after)


async def pages_of(store: Store, log_id: str) -> AsyncIterator[list[str]]:
    """Yield the same a page at a time."""
    if log_id != operation_log.LOG_ID:
        async for texts in text_pages(store, log_id):
            yield texts
    elif texts := await texts_of(store, log_id):
        yield texts


class Chain:
    """Adds blocks. Any number of processes may: whoever loses a block's number links to the winner's."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._last: SignedBlock | None = None

    @property
    def signer(self) -> "Signer":
        if self._runtime.signer is None:
            raise SetupError(
                "This store's record is signed, and SAYSO_AUDIT_KEY is not set: set it to the bot's."
            )
        return self._runtime.signer

    async def last(self) -> SignedBlock | None:
        """Return the block to link to. It must be ours, since a signature vouches for all before it."""
        from sayso.store.signing import is_signed

        found, known = await last_block(self._runtime.store), self._last
        if known and (found is None or found.block.number < known.block.number):
            # Going on from where the store stands would cover the loss up.
            log.error("The store has lost the record's end, up to block %d.", known.block.number)
            await LAST_BLOCK.at().put(self._runtime.store, known)
            return known
        if found and found != known and not is_signed(found, self.signer.public_keys):
            raise SetupError(
                f"Block {found.block.number} of the record is not signed by a key in SAYSO_AUDIT_KEY: "
                "add the earlier key after a comma. If there was none, the record has been tampered with."
            )
        self._last = found
        return found

    async def append(self, block: Block) -> None:
        store = self._runtime.store
        while True:
            linked = replace(block, number=1)
            if last := await self.last():
                number, complete = last.block.number + 1, block.complete or last.block.complete
                linked = replace(block, number=number, previous=last.digest, complete=complete)
            signed = self.signer.sign(linked)
            with even_if_full():
                if await block_at(linked.number).create(store, signed):
                    self._last = signed
                    await LAST_BLOCK.at().put(store, signed)
                    return
