"""Open the store that the settings choose, and refuse one that would lose writes or cannot be decrypted."""

import sqlite3
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager
from typing import TYPE_CHECKING, Any

from sayso.adapters.app.settings import Settings
from sayso.agent import Bot
from sayso.errors import SetupError, require_extra
from sayso.runtime.oauth.accounts import servers_of
from sayso.runtime.runtime import log
from sayso.store.backend import Backend
from sayso.store.catalogue import KEY_CHECK
from sayso.store.cipher import NO_KEY, Cipher
from sayso.store.protocol import Store, StoreUnavailable
from sayso.store.rekeying import keys_in_use
from sayso.store.sqlite import SqliteStore
from sayso.store.sqlite.connection import OtherSchema

if TYPE_CHECKING:
    from sayso.store.postgres.server import Server
    from sayso.store.redis import RedisStore
    from sayso.store.signing import Signer

DATABASE = "sayso.db"
STORE_VARIABLES = "SAYSO_DATA, REDIS_URL or SAYSO_DATABASE_URL"
NO_AOF = (
    "Redis has no append-only file, so a restart can lose approvals and repeat actions: set `appendonly yes`."
)
NO_INFO = (
    "Redis does not allow INFO, so nothing shows that it keeps its writes: "
    "allow INFO, or make sure of `maxmemory-policy noeviction` and `appendonly yes`."
)
REDIS_UNUSED = "SAYSO_DATABASE_URL is set, so Postgres is the store and Sayso does not use REDIS_URL."


@asynccontextmanager
async def open_store(settings: Settings, *, serving: bool = False) -> AsyncIterator[Store]:
    """Open the store. With `serving`, also check how its server is configured, or take SQLite's lock."""
    opener = {"Postgres": _open_postgres, "Redis": _open_redis, "SQLite": _open_sqlite}[settings.store]
    async with opener(settings, serving) as store:
        if serving and settings.encryption_key:
            assert isinstance(store, Backend)
            # With the key in the ledger, no second process can start on an empty store with another.
            # Once it is there nothing is written, for a full store must start, to make room.
            try:
                if store.cipher.key_id not in await keys_in_use(store):
                    await KEY_CHECK.at().put(store, "")
            except StoreUnavailable as error:
                cause = str(error).rstrip(".")
                raise SetupError(f"The store refused a write ({cause}): run `sayso doctor`.") from None
        yield store


def has_store(settings: Settings) -> bool:
    return settings.store != "SQLite" or (settings.data / DATABASE).exists()


async def old_workers_warning(settings: Settings) -> str:
    """Say which workers of an earlier release share the store, if any do."""
    if settings.store != "Redis" or not settings.redis_url:
        return ""
    from sayso.runtime.docket import old_workers

    names = ", ".join(await old_workers(settings.redis_url))
    return names and f"Workers of an earlier release ignore a halt, and still run actions: stop {names}."


def cipher_of(settings: Settings) -> Cipher:
    if not settings.encryption_key:
        return Cipher()
    from sayso.store.keyring import Keyring

    try:
        return Keyring(settings.encryption_key)
    except ValueError as error:
        raise SetupError(
            f"SAYSO_ENCRYPTION_KEY is wrong ({error}): make one with `openssl rand -base64 32`."
        ) from None


def signer_of(settings: Settings) -> "Signer | None":
    if not settings.audit_key:
        return None
    from sayso.store.signing import Signer

    try:
        return Signer(settings.audit_key)
    except ValueError as error:
        raise SetupError(
            f"SAYSO_AUDIT_KEY is wrong ({error}): make one with `openssl rand -base64 32`."
        ) from None


async def _set_cipher(store: Backend, cipher: Cipher) -> None:
    if all(map(cipher.can_read, await keys_in_use(store))):
        store.cipher = cipher
    elif cipher.key_id == NO_KEY:
        raise SetupError(
            "The store is encrypted, and SAYSO_ENCRYPTION_KEY is not set: set it to the store's key."
        )
    else:
        raise SetupError(
            "SAYSO_ENCRYPTION_KEY lacks a key that the store is encrypted with: add that key after a comma, "
            "and keep it until `sayso rekey` has finished."
        )


def eviction_problem(info: dict[str, Any]) -> str:
    """Say what is wrong with Redis's eviction policy, if anything."""
    policy = info.get("maxmemory_policy", "noeviction")
    problem = f"Redis may evict logs ({policy}): set its `maxmemory-policy` to `noeviction`."
    return "" if policy == "noeviction" else problem


def check_disk(settings: Settings) -> None:
    if settings.dyno:
        raise SetupError(
            "Heroku wipes a dyno's disk at each restart, and SQLite with it: "
            "set REDIS_URL or SAYSO_DATABASE_URL."
        )


@asynccontextmanager
async def connect_redis(settings: Settings) -> AsyncIterator[tuple["RedisStore", dict[str, Any]]]:
    """Connect to Redis, and yield the store with its INFO, which is empty if that command is forbidden."""
    from sayso.store.redis import RedisStore

    assert settings.redis_url is not None
    cipher = cipher_of(settings)
    async with AsyncExitStack() as stack:
        try:
            store = RedisStore(settings.redis_url, replicas=settings.redis_replicas)
            stack.push_async_callback(store.close)
            info = await store.info()
            _check_topology(settings.redis_url, info)
            if await store.is_too_old(info):
                which = f"Redis {version}" if (version := info.get("redis_version")) else "This Redis"
                raise SetupError(
                    f"{which} is too old, for Sayso finds its threads with commands that came in Redis 6.2: "
                    "upgrade to 6.2 or later, or to Valkey."
                )
            await _set_cipher(store, cipher)
        except StoreUnavailable as error:
            cause = str(error).removeprefix("Redis: ").rstrip(".")
            raise SetupError(f"Redis cannot be used ({cause}): {_remedy(cause)}.") from None
        except (TypeError, ValueError) as error:
            raise SetupError(
                f"REDIS_URL has a wrong option ({str(error).rstrip('.')}): correct it; ssl_ ones need rediss://."
            ) from None
        yield store, info


def _check_topology(url: str, info: dict[str, Any]) -> None:
    mode = info.get("redis_mode") or info.get("server_mode")  # The second is Valkey's name for it.
    if mode == "sentinel":
        raise SetupError("REDIS_URL names a sentinel: write it as redis+sentinel://host:port,host:port/NAME.")
    if mode == "cluster" and not url.partition("://")[0].endswith("+cluster"):
        raise SetupError("REDIS_URL names a node of a Cluster: write it as redis+cluster://host:port.")


def _remedy(cause: str) -> str:
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        return "for a self-signed certificate, add ?ssl_ca_certs=FILE or ?ssl_cert_reqs=none to REDIS_URL"
    return "check REDIS_URL, and that Redis is running"


@asynccontextmanager
async def _open_redis(settings: Settings, serving: bool) -> AsyncIterator[Store]:
    async with connect_redis(settings) as (store, info):
        if serving and (problem := eviction_problem(info)):
            raise SetupError(problem)
        if serving and not info.get("aof_enabled"):
            log.warning(NO_AOF if info else NO_INFO)
        yield store


async def prepare_postgres(settings: Settings, *, create: bool = True) -> "Server":
    """Check the server, and bring Sayso's schema up to date. Without `create`, a missing one stays so."""
    require_extra("asyncpg", "SAYSO_DATABASE_URL")
    from sayso.store.postgres.server import prepare
    from sayso.store.postgres.url import Address

    assert settings.database_url is not None
    with _explaining_postgres():
        return await prepare(Address.parse(settings.database_url), create=create)


@contextmanager
def _explaining_postgres() -> Iterator[None]:
    from sayso.store.postgres.schema import Unusable
    from sayso.store.postgres.url import BadUrl

    try:
        yield
    except BadUrl as error:
        raise SetupError(f"SAYSO_DATABASE_URL is wrong: {error}.") from None
    except Unusable as error:
        raise SetupError(str(error)) from None
    except StoreUnavailable as error:
        cause = str(error).removeprefix("Postgres: ").rstrip(".")
        remedy = "check SAYSO_DATABASE_URL, and that Postgres is running"
        if "CERTIFICATE_VERIFY_FAILED" in cause:
            remedy = "add sslrootcert=FILE to SAYSO_DATABASE_URL, with your provider's certificate"
        raise SetupError(f"Postgres cannot be used ({cause}): {remedy}.") from None


def durability_problems(server: "Server") -> list[str]:
    return [
        f"Postgres has `{name}` off, so a crash can lose approvals and repeat actions: turn it on."
        for name in ("fsync", "synchronous_commit")
        if not getattr(server, name)
    ]


@asynccontextmanager
async def _open_postgres(settings: Settings, serving: bool) -> AsyncIterator[Store]:
    cipher, server = cipher_of(settings), await prepare_postgres(settings)
    from sayso.store.postgres import PostgresStore
    from sayso.store.postgres.server import READ_ONLY

    if serving:
        if server.is_read_only:
            raise SetupError(READ_ONLY)
        for problem in durability_problems(server) + [REDIS_UNUSED] * bool(settings.redis_url):
            log.warning(problem)
    assert settings.database_url is not None
    store = PostgresStore(settings.database_url)
    try:
        with _explaining_postgres():
            await _set_cipher(store, cipher)
        yield store
    finally:
        await store.close()


@asynccontextmanager
async def _open_sqlite(settings: Settings, serving: bool) -> AsyncIterator[Store]:
    if serving:
        check_disk(settings)
    cipher = cipher_of(settings)
    try:
        settings.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        store = await SqliteStore.open(settings.data / DATABASE)
    except (OSError, StoreUnavailable) as error:
        raise SetupError(
            f"{settings.data} cannot be used ({error}): set SAYSO_DATA to a writable folder."
        ) from None
    except OtherSchema as error:
        raise SetupError(
            f"{error}: run the Sayso that wrote it, or set SAYSO_DATA to a new folder."
        ) from None
    async with AsyncExitStack() as stack:
        stack.push_async_callback(store.close)
        await _set_cipher(store, cipher)
        if serving:
            stack.enter_context(_serving_lock(settings))
            await store.expire_leases()
        yield store


@contextmanager
def _serving_lock(settings: Settings) -> Iterator[None]:
    # SQLite's own file lock: it works on every system, and dies with the process.
    with closing(sqlite3.connect(settings.data / "serving.lock", timeout=1, isolation_level=None)) as lock:
        try:
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            raise SetupError(
                f"Another process is serving from {settings.data}: stop it, or set REDIS_URL for several."
            ) from None
        yield


def require_encryption(bot: Bot, settings: Settings) -> None:
    """Refuse to keep OAuth tokens in a store that is not encrypted."""
    if (names := list(servers_of(bot))) and not settings.encryption_key:
        raise SetupError(
            f"MCP {names[0]} has `auth`, and its tokens are only ever stored encrypted: "
            "set SAYSO_ENCRYPTION_KEY to the output of `openssl rand -base64 32`."
        )
