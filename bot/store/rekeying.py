"""Key rotation: find the keys that a store needs, and re-encrypt it under one.

Every write counts itself in a ledger, under its key's id. So the ledger names each key that may still be
needed, and a count that has moved shows that some process is still writing under that key.
"""

from collections.abc import Callable

from sayso.core.events import UnreadableEvent
from sayso.store.backend import CHUNK_SIZE, Backend, log_place
from sayso.store.cipher import Cipher, key_id_of
from sayso.store.damage import Skipped, collecting_skipped, skippable
from sayso.store.keyvalue import field_place
from sayso.store.protocol import Store


class OldKeyInUse(Exception):
    """Dropping the old key now would leave data that nothing can read."""


class NotAllRewritten(UnreadableEvent):
    """Some records were unreadable. The old keys stay needed, for a restored record would be under one."""

    def __init__(self, skipped: Skipped) -> None:
        super().__init__(str(next(iter(skipped.values()))))
        self.skipped = skipped


async def keys_in_use(store: Backend) -> set[str]:
    return {key_id for _, key_id, _ in await _ledger(store)}


async def reencrypt(store: Store, progress: Callable[[int, int], None]) -> None:
    """Rewrite everything under the first key. Once this returns, the other keys can be dropped.

    It is safe beside a running bot, and after a kill it skips what is done. `progress` is given how many
    logs, shelves and values are done, and their total.

    A record that cannot be read is skipped. The rest is rewritten, and then `NotAllRewritten` is raised.
    """
    assert isinstance(store, Backend)
    old = [entry for entry in await _ledger(store) if entry[1] != store.cipher.key_id]
    jobs = [(_rewrite_log, thread_id) for thread_id in await store.every_thread()]
    jobs += [(_rewrite_bucket, bucket) for bucket in await store.every_bucket()]
    with collecting_skipped() as unreadable:
        for done, (rewrite, name) in enumerate(jobs, 1):
            with skippable(name):
                await rewrite(store, name)
            progress(done, len(jobs))
    if unreadable:
        owners = await store.threads_by_bucket()
        raise NotAllRewritten({owners.get(name, name): error for name, error in unreadable.items()})

    for ledger, key_id, writes in old:
        await store.swap_field(ledger, key_id, writes, None)
    if await keys_in_use(store) - {store.cipher.key_id}:
        raise OldKeyInUse(
            "Another process still writes under an old key or none: restart it with this "
            "SAYSO_ENCRYPTION_KEY, then run this again."
        )
    await store.scrub()


async def _ledger(store: Backend) -> list[tuple[str, str, str]]:
    return [(ledger, *entry) for ledger in store.ledgers() for entry in (await store.fields(ledger)).items()]


async def _rewrite_log(store: Backend, name: str) -> None:
    after = 0
    while old := await store.records(name, after, CHUNK_SIZE):
        new = [_resealed(store.cipher, data, log_place(name), name) or data for data in old]
        # If they have been compressed or erased meanwhile, look at them again.
        if new == old or await store.swap_records(name, after, old, new):
            after += CHUNK_SIZE


async def _rewrite_bucket(store: Backend, name: str) -> None:
    for field, old in (await store.fields(name)).items():
        if new := _resealed(store.cipher, old, field_place(name, field), name):
            await store.swap_field(name, field, old, new)


def _resealed(cipher: Cipher, data: str, place: str, name: str) -> str | None:
    """Return a record under the current key, or None if it stays as it is."""
    if data and key_id_of(data) != cipher.key_id:
        with skippable(name):
            return cipher.seal(cipher.unseal(data, place=place), place=place)
    return None
