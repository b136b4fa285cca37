"""Real Postgres and PgBouncer servers of the tests' own."""

import atexit
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path

from tests.support.programs import free_port, require

PASSWORD = "correct-horse"
# Neither program runs as root. pytest's folders are closed to other users, so these have their own.
_OWNER = "nobody" if os.geteuid() == 0 else None


def _program(name):
    """Debian and Homebrew keep the server's programs off the PATH."""
    places = [*Path("/usr/lib/postgresql").glob("*/bin")]
    places += (
        found for root in ("/opt/homebrew", "/usr/local") for found in Path(root).glob("opt/postgresql*/bin")
    )
    installed = [place / name for place in sorted(places) if (place / "initdb").exists()]
    return str(installed[-1]) if installed else require(name)


def version():
    return subprocess.check_output([_program("postgres"), "--version"], text=True).split()[2]


def _folder():
    folder = Path(tempfile.mkdtemp(prefix="sayso-postgres-", dir=os.environ.get("PYTEST_DEBUG_TEMPROOT")))
    if _OWNER:
        shutil.chown(folder, _OWNER)
    return folder


def _run(*command):
    done = subprocess.run(list(map(str, command)), user=_OWNER, cwd="/", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@cache
def _new_cluster():
    """Copying it is much quicker than `initdb`."""
    initdb, folder = _program("initdb"), _folder()
    atexit.register(shutil.rmtree, folder)
    (folder / "password").write_text(PASSWORD)
    (folder / "password").chmod(0o644)
    login = "--username=postgres", "--auth-host=md5", "--auth-local=trust", f"--pwfile={folder}/password"
    _run(initdb, *login, "--encoding=UTF8", "--locale=C", "--no-sync", "--wal-segsize=1", folder / "data")
    return folder / "data"


class _Server:
    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()
        shutil.rmtree(self.folder)

    @property
    def url(self):
        return f"postgres://postgres:{PASSWORD}@127.0.0.1:{self.port}/postgres"

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def start(self):
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(self._command, user=_OWNER, cwd="/", stdout=log, stderr=log)
        while self._READY not in self.log:
            assert self.process.poll() is None, self.log
            time.sleep(0.01)

    def write(self, path, data):
        """Write a file that only the server can read."""
        path.write_bytes(data)
        path.chmod(0o600)
        if _OWNER:
            shutil.chown(path, _OWNER)

    def kill(self):
        """For Postgres this is a crash: it writes nothing more, and recovers at its next start."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()


class PostgresServer(_Server):
    _READY = "ready to accept"

    def __init__(self, **settings):
        cluster, self.folder, self.port = _new_cluster(), _folder(), free_port()
        _run("cp", "-Rp", cluster, self.folder)
        usual = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": self.folder}
        usual |= {"max_wal_size": "1GB", "lc_messages": "C"}
        self._command = [_program("postgres"), "-D", str(self.folder / "data")]
        self._command += (f"--{name}={value}" for name, value in (usual | settings).items())
        self._schemas = itertools.count()

    def sql(self, script):
        """Run SQL as the administrator, and return what it prints."""
        psql = [_program("psql"), "-XqAt", "-v", "ON_ERROR_STOP=1", "-h", self.folder, "-p", str(self.port)]
        done = subprocess.run([*psql, "-U", "postgres"], input=script, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def new_schema(self):
        return Schema(self, f"test_{next(self._schemas)}")


class Schema:
    """One test's part of a server that many share."""

    def __init__(self, server, name):
        self.server, self.name = server, name
        self.url = self.url_through(server.port)

    def url_through(self, port):
        return f"{self.server.url.replace(f':{self.server.port}/', f':{port}/')}?schema={self.name}"

    def sql(self, script):
        return self.server.sql(f"SET search_path = {self.name}; {script}")

    def pg_dump(self):
        command = [_program("pg_dump"), "--no-owner", f"--schema={self.name}", self.server.url]
        return subprocess.check_output(command, text=True)

    def dump(self):
        tables = self.sql("SELECT tablename FROM pg_tables WHERE schemaname = current_schema() ORDER BY 1")
        return self.sql("".join(f"TABLE {table};" for table in tables.split())).encode()


class PgBouncer(_Server):
    """In transaction mode, with so few connections that clients must share them."""

    _READY = "process up"

    def __init__(self, server):
        program, self.folder, self.port = require("pgbouncer"), _folder(), free_port()
        self.write(self.folder / "users", f'"postgres" "{PASSWORD}"\n'.encode())
        config = (
            f"[databases]\n* = host=127.0.0.1 port={server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = {self.folder}/users\n"
            "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\nserver_login_retry = 1\n"
        )
        self.write(self.folder / "config", config.encode())
        self._command = [program, str(self.folder / "config")]

    def kill(self):
        self.process.kill()
        self.process.wait()
