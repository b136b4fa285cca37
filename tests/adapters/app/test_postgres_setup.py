"""Opening Postgres from the settings: URLs, rights, replicas, and what doctor says."""

import ssl
import traceback
from urllib.parse import quote

import pytest
import trustme

from sayso.adapters.app import stores
from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor import store as checks
from sayso.errors import SetupError
from sayso.store.postgres import PostgresStore
from tests.bot.store.test_contract import T, event
from tests.support.postgres_server import PASSWORD, PostgresServer
from tests.support.programs import free_port


async def use(url, **more):
    async with stores.open_store(Settings.read({"SAYSO_DATABASE_URL": url, **more}), serving=True) as store:
        await store.append(T, [event("a")])
        assert (type(store), await store.length(T)) == (PostgresStore, 1)


async def refusal(url):
    with pytest.raises(SetupError) as refused:
        await use(url)
    shown = "".join(traceback.format_exception(refused.value))
    assert PASSWORD not in shown
    assert "hunter2" not in shown
    return str(refused.value)


async def doctor(url, **more):
    settings = Settings.read({"SAYSO_DATABASE_URL": url, **more})
    chosen = checks.record, checks.store, checks.halt
    return str([found for check in chosen async for found in check(None, settings)])


@pytest.fixture(scope="module")
def secured():
    """A server with a certificate from an authority of its own, and without its durability."""
    authority, server = trustme.CA(), PostgresServer(ssl="on", fsync="off", synchronous_commit="off")
    issued, data = authority.issue_cert("127.0.0.1"), server.folder / "data"
    server.authority = server.folder / "authority.pem"
    authority.cert_pem.write_to_path(server.authority)
    server.write(data / "server.crt", issued.cert_chain_pems[0].bytes())
    server.write(data / "server.key", issued.private_key_pem.bytes())
    with server:
        yield server


async def test_urls_work_as_providers_give_them(secured):
    for options in (
        "sslmode=require&channel_binding=require",
        "sslmode=require&supa=base-pooler.x&pgbouncer=true&connection_limit=1",
        "ssl=true&connect_timeout=10&keepalives_idle=30&options=-c%20statement_timeout%3D9000",
        f"sslmode=verify-full&sslrootcert={secured.authority}&target_session_attrs=read-write",
    ):
        await use(f"{secured.url}?{options}")
    for scheme in ("postgresql", "postgresql+asyncpg"):
        await use(secured.url.replace("postgres://", f"{scheme}://"))
    await use(secured.url.replace("@", f"@127.0.0.1:{free_port()},"))
    await use(f"postgres:///postgres?host={secured.folder}&port={secured.port}&user=postgres")


async def test_a_certificate_is_verified_when_the_url_asks(secured, monkeypatch):
    for options in ("sslmode=verify-full", "sslrootcert=system"):
        assert "sslrootcert=FILE" in await refusal(f"{secured.url}?{options}")
    monkeypatch.setenv(ssl.get_default_verify_paths().openssl_cafile_env, str(secured.authority))
    await use(f"{secured.url}?sslmode=verify-full")


async def test_tls_that_is_required_is_not_dropped(postgres):
    assert "SSL" in await refusal(f"{postgres.url}&sslmode=require")


async def test_a_password_may_hold_any_character(postgres):
    password = "hunter2@ %/?#:é"
    postgres.sql(f"CREATE USER odd SUPERUSER PASSWORD '{password}'; CREATE USER at SUPERUSER PASSWORD 'a@b'")
    for login in (f"odd:{quote(password, safe='')}", "at:a@b"):
        await use(postgres.url.replace(f"postgres:{PASSWORD}", login))


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (PASSWORD, "hunter2", "password authentication failed"),
        (PASSWORD, "hunter2/x", "percent-encode"),
        (PASSWORD, "hunter2#x", "percent-encode"),
        (PASSWORD, "hunter2?x", "percent-encode"),
        (PASSWORD, "[hunter2]", "percent-encode"),
        ("postgres://", "mysql://", "write it as postgres://"),
        ("/postgres?", "/absent?", '"absent" does not exist'),
        ("schema=", "sslmode=always&schema=", "`sslmode` parameter must be one of"),
        ("schema=", "colour=red&schema=", '"colour"'),
        ("schema=", "schema=A%22", "lower-case letters"),
    ],
)
async def test_a_wrong_url_is_explained_without_its_password(postgres, old, new, said):
    assert said in await refusal(postgres.url.replace(old, new))


async def test_a_server_that_is_not_running_and_a_driver_that_is_missing(postgres, monkeypatch):
    assert "that Postgres is running" in await refusal(postgres.url_through(free_port()))
    monkeypatch.setattr("sayso.errors.find_spec", lambda name: None)
    assert "pip install 'asyncpg" in await refusal(postgres.url)


async def test_a_role_that_may_not_create_a_schema_is_told_what_to_ask_for(postgres):
    postgres.sql(
        f"CREATE ROLE \"my-app\" LOGIN PASSWORD '{PASSWORD}'; CREATE ROLE other LOGIN PASSWORD '{PASSWORD}'"
    )
    ours, theirs = (postgres.url.replace("//postgres:", f"//{role}:") for role in ("my-app", "other"))
    postgres.sql((await refusal(ours)).split("`")[1])
    await use(ours)
    postgres.sql((await refusal(theirs)).split("`")[1].replace("that_role", '"my-app"'))
    await use(theirs)


async def test_a_later_schema_and_an_encoding_without_every_language_are_refused(postgres):
    await use(postgres.url)
    postgres.sql("INSERT INTO sayso_migrations VALUES (99)")
    assert "has version 99" in await refusal(postgres.url)
    postgres.sql("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    assert "ENCODING 'UTF8'" in await refusal(postgres.url.replace("/postgres?", "/latin?"))


async def test_only_sayso_s_own_variable_chooses_postgres_and_it_comes_before_redis(postgres, caplog):
    assert Settings.read({"DATABASE_URL": postgres.url}).store == "SQLite"
    assert PASSWORD not in repr(Settings.read({"SAYSO_DATABASE_URL": postgres.url}))
    unused = {"REDIS_URL": f"redis://127.0.0.1:{free_port()}"}
    await use(postgres.url, **unused)
    assert stores.REDIS_UNUSED in caplog.text
    assert stores.REDIS_UNUSED in await doctor(postgres.url, **unused)


async def test_doctor_creates_nothing_and_warns_of_what_can_lose_writes(secured, caplog):
    schema = secured.new_schema()
    said = await doctor(f"{schema.url}&channel_binding=require")
    for words in ("at the first start", "`fsync` off", "`synchronous_commit` off", "sslmode=verify-full"):
        assert words in said
    assert schema.sql("SELECT current_schema()") == ""
    await use(schema.url)
    assert "`synchronous_commit` off" in caplog.text
    assert "takes writes" in await doctor(schema.url)


async def test_a_replica_can_be_read_but_not_served_from(own_postgres):
    await use(own_postgres.url)
    assert "syncs each commit" in await doctor(own_postgres.url)
    own_postgres.kill()
    own_postgres.write(own_postgres.folder / "data/standby.signal", b"")
    own_postgres.start()
    assert "at the primary" in await refusal(own_postgres.url)
    assert "at the primary" in await doctor(own_postgres.url)
    async with stores.open_store(Settings.read({"SAYSO_DATABASE_URL": own_postgres.url})) as store:
        assert await store.length(T) == 1
