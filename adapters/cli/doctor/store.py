"""Check that the store will keep what it is given, whether it holds a halt, and who signs its record."""

import os
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeVar

from sayso.adapters.app import stores
from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor.app import LoadedApp
from sayso.adapters.cli.doctor.findings import Finding, Findings, failed, ok, warning
from sayso.errors import SetupError
from sayso.records.signed.chain import last_block
from sayso.store.catalogue import HALT
from sayso.store.damage import Damaged
from sayso.store.protocol import Store, StoreUnavailable

T = TypeVar("T")

CONNECTIONS_PER_PROCESS = 20
"""The store's pool and Docket's, under load."""


async def store(app: LoadedApp, settings: Settings) -> Findings:
    if settings.store == "SQLite":
        yield await _sqlite(settings)
        return
    async for finding in (_postgres if settings.store == "Postgres" else _redis)(settings):
        yield finding


async def _postgres(settings: Settings) -> Findings:
    server = await stores.prepare_postgres(settings, create=False)
    from sayso.store.postgres.server import READ_ONLY

    name = f"Postgres {server.version}"
    if server.is_read_only:
        yield failed(READ_ONLY)
    elif server.has_schema:
        async with stores.open_store(settings) as opened:
            yield await _write(opened, name, fix="make room on its disk, or check the role's rights")
    else:
        yield ok(f"{name} will be given Sayso's schema at the first start.")
    for finding in [*map(warning, stores.durability_problems(server))] or [
        ok("It syncs each commit to disk.")
    ]:
        yield finding
    if not server.autovacuum:
        yield warning("It has `autovacuum` off, so it will grow and slow down: turn it on.")
    if server.is_pooled:
        yield ok("It is behind a pooler, so workers poll for other processes' work, twice a second.")
    if "channel_binding=require" in (url := settings.database_url or "") and "verify-full" not in url:
        yield warning("The driver has no `channel_binding`: set `sslmode=verify-full` to verify the server.")
    if settings.redis_url:
        yield warning(stores.REDIS_UNUSED)


async def _redis(settings: Settings) -> Findings:
    async with stores.connect_redis(settings) as (redis, info):
        yield await _write(redis, "Redis", fix="point REDIS_URL at a primary that has memory to spare")
    if not info:
        yield warning(stores.NO_INFO)
        return
    yield failed(problem) if (problem := stores.eviction_problem(info)) else ok("It never evicts.")
    yield ok("It keeps an append-only file.") if info.get("aof_enabled") else warning(stores.NO_AOF)
    yield _connections(info)
    if (replicas := info.get("connected_slaves", 0)) < settings.redis_replicas:
        yield failed(f"It has {replicas} replicas, so every write would fail: lower SAYSO_REDIS_REPLICAS.")


async def _sqlite(settings: Settings) -> Finding:
    stores.check_disk(settings)
    folder, fix = settings.data.absolute(), "set SAYSO_DATA to a writable folder"
    if (folder / stores.DATABASE).exists():
        async with stores.open_store(settings) as sqlite:
            return await _write(sqlite, f"SQLite in {folder}", fix=fix)
    # Checking must not leave an empty store behind.
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK):
        return ok(f"SQLite will be kept in {folder}.")
    return failed(f"{folder} cannot be written: {fix}.")


async def _write(store: Store, name: str, *, fix: str) -> Finding:
    try:
        # A counter, since it expires, is under no encryption key, and is refused by a full Redis.
        await store.count("ready", secrets.token_hex(8), {"doctor": 1}, keep=timedelta(seconds=1))
    except StoreUnavailable as error:
        return failed(f"{name} refused a write ({str(error).rstrip('.')}): {fix}.")
    return ok(f"{name} takes writes.")


def _connections(info: dict[str, Any]) -> Finding:
    need = f"each process takes up to {CONNECTIONS_PER_PROCESS}"
    if "maxclients" not in info:
        return warning(f"It does not say how many connections it allows, and {need}: check your plan.")
    cap, used = info["maxclients"], info["connected_clients"] - 1
    state = f"It allows {cap} connections, {used} are in use, and {need}"
    if cap - used >= CONNECTIONS_PER_PROCESS:
        return ok(f"{state}.")
    # Those in use may be the bot's own, so only the cap itself can fail.
    return (failed if cap < CONNECTIONS_PER_PROCESS else warning)(
        f"{state}: raise `maxclients`, or the plan."
    )


async def halt(app: LoadedApp, settings: Settings) -> Findings:
    if old_workers := await _read(settings, lambda _: stores.old_workers_warning(settings)):
        yield warning(old_workers)
    remedy = "No side effect starts until `sayso halt --lift`."
    try:
        found = await _read(settings, HALT.at().get)
    except Damaged:
        yield warning(f"The record of a halt is damaged, which counts as a halt. {remedy}")
        return
    if found:
        since = f"{found.by.label} halted all actions at {found.at:%Y-%m-%d %H:%M} UTC"
        yield warning(f"{since}: {found.reason.rstrip('.')}. {remedy}")


async def record(app: LoadedApp, settings: Settings) -> Findings:
    signer, last = stores.signer_of(settings), await _read(settings, last_block)
    if signer is None:
        if last or settings.audit_checkpoint:
            yield failed("The record is meant to be signed, and nothing would be: set SAYSO_AUDIT_KEY.")
        return
    if last and last.key not in signer.public_keys:
        yield failed("The record is signed by another key: add that to SAYSO_AUDIT_KEY, after a comma.")
    else:
        yield ok(f"The record is signed. Its public key is {signer.public_keys[0]}.")
    if not settings.audit_checkpoint:
        yield warning("A rollback of the whole store would not show: set SAYSO_AUDIT_CHECKPOINT.")


async def _read(settings: Settings, read: Callable[[Store], Awaitable[T]]) -> T | None:
    """Read from the store if there is one. Opening any other would leave an empty store behind."""
    with suppress(SetupError, StoreUnavailable):  # The store's own check reports that.
        if settings.database_url and not (await stores.prepare_postgres(settings, create=False)).has_schema:
            return None
        if stores.has_store(settings):
            async with stores.open_store(settings) as opened:
                return await read(opened)
    return None
