"""A real Dovecot on loopback, with delivery over LMTP."""

import grp
import os
import pwd
import re
import smtplib
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from urllib.parse import quote

from tests.support.mail_tls import certificate
from tests.support.programs import free_port, require

PASSWORD = "p@ss/word#1"
"""Every account's password, and its XOAUTH2 token too."""

_CONFIG = """
base_dir = {home}/run
state_dir = {home}/state
log_path = {home}/log
mail_location = maildir:{home}/mail/%u
mail_fsync = never
mailbox_idle_check_interval = 1 secs
listen = 127.0.0.1
protocols = imap lmtp
default_internal_user = {user}
default_internal_group = {group}
default_login_user = {user}
first_valid_uid = 1
ssl = {ssl}
ssl_cert = <{home}/tls.pem
ssl_key = <{home}/tls.pem
disable_plaintext_auth = no
auth_mechanisms = plain xoauth2
auth_failure_delay = 0
passdb {{
  driver = static
  args = "password={password} nodelay=y"
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={home}/mail/%u allow_all_users=yes
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {imap}
  }}
  inet_listener imaps {{
    port = {imaps}
  }}
}}
service lmtp {{
  inet_listener lmtp {{
    port = {lmtp}
  }}
}}
"""


class Dovecot:
    """Any address is an account, so tests can share one server and each take a fresh `mailbox()`."""

    def __init__(self, home, tls):
        self._home = home
        self._config = home / "dovecot.conf"
        self._numbers = count(1)
        self.ports = {name: free_port() for name in ("imap", "imaps", "lmtp")}
        # Dovecot refuses to keep mail as root.
        account = pwd.getpwnam("nobody") if os.getuid() == 0 else pwd.getpwuid(os.getuid())
        self._run_as = {}
        if os.getuid() == 0:
            self._run_as = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
            os.chown(home, account.pw_uid, account.pw_gid)
        certificate().private_key_and_cert_chain_pem.write_to_path(home / "tls.pem")
        names = {"user": account.pw_name, "group": grp.getgrgid(account.pw_gid).gr_name}
        settings = {"home": home, "password": PASSWORD, "ssl": "yes" if tls else "no"}
        self._config.write_text(_CONFIG.format(**names, **settings, **self.ports))
        for path in home.iterdir():
            path.chmod(0o644)

    def mailbox(self, address=None):
        return Mailbox(self, address or f"bot{next(self._numbers)}@example.org")

    def doveadm(self, *arguments, check=True, stdin=None):
        command = [require("doveadm"), "-c", self._config, *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, cwd=self._home, **self._run_as)
        assert not (check and done.returncode), done.stderr
        return done.stdout.decode()

    @contextmanager
    def running(self):
        command = [require("dovecot"), "-F", "-c", self._config]
        with subprocess.Popen(command, cwd=self._home, **self._run_as) as process:
            try:
                while not _is_listening(self.ports["lmtp"]):
                    assert process.poll() is None, "Dovecot did not start; see its output"
                    time.sleep(0.02)
                yield self
            finally:
                process.terminate()


@dataclass
class Mailbox:
    server: Dovecot
    address: str

    def url(self, scheme="imaps", *, password=PASSWORD, folder=""):
        login = f"{quote(self.address, safe='')}:{quote(password, safe='')}"
        return f"{scheme}://{login}@127.0.0.1:{self.server.ports[scheme]}/{quote(folder)}"

    def deliver(self, raw, *, to=None, sender="dana@example.com"):
        """`to` may have a +tag. An empty `sender` is what a bounce has."""
        with smtplib.LMTP("127.0.0.1", self.server.ports["lmtp"], local_hostname="localhost") as client:
            client.sendmail(sender, [to or self.address], re.sub(rb"\r?\n", b"\r\n", raw))

    def drop_connections(self):
        self.server.doveadm("kick", self.address, check=False)

    def change_uidvalidity(self, value):
        self.server.doveadm("mailbox", "update", "-u", self.address, "--uid-validity", str(value), "INBOX")

    def unseen(self):
        return len(self.server.doveadm("search", "-u", self.address, "unseen").splitlines())


@contextmanager
def dovecot(*, tls=True):
    """Without `tls` it offers no STARTTLS, so that a plain imap:// URL needs no certificate."""
    # Not pytest's folder: another user cannot enter it, and socket paths in it are too long.
    with (
        tempfile.TemporaryDirectory(prefix="dovecot-", dir="/tmp", ignore_cleanup_errors=True) as home,
        Dovecot(Path(home), tls).running() as server,
    ):
        yield server


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
