"""A real Dovecot on loopback, with its data in a folder of its own."""

import grp
import os
import pwd
import shutil
import smtplib
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import trustme
from imapclient import IMAPClient

_CONFIG = """
base_dir = {folder}/run
state_dir = {folder}/state
log_path = {folder}/log
protocols = imap lmtp
listen = 127.0.0.1
ssl = {ssl}
ssl_cert = <{folder}/server.pem
ssl_key = <{folder}/server.pem
auth_failure_delay = 0
default_internal_user = {user}
default_internal_group = {group}
default_login_user = {user}
first_valid_uid = 1
mail_location = maildir:{folder}/mail/%n
mail_fsync = never
{more}
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={folder}/mail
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


def program():
    """Skips the test if there is none, or in CI fails it."""
    found = shutil.which("dovecot", path=f"{os.environ.get('PATH', '')}:/usr/sbin")
    if found is None:
        why = "Mail needs a server: dovecot was not found. Install dovecot-imapd and dovecot-lmtpd."
        pytest.fail(why) if os.environ.get("CI") else pytest.skip(why)
    return found


class Dovecot:
    """Every name has a mailbox. With an `authority` it has TLS. `more` is added to its settings."""

    def __init__(self, password, authority=None, more=""):
        self._password, self._authority, self._more = password, authority, more

    def __enter__(self):
        command = program()
        # Dovecot gives root no mail. The folder is not pytest's, which only its owner can enter.
        user = pwd.getpwuid(os.geteuid()) if os.geteuid() else pwd.getpwnam("nobody")
        ids = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        with ExitStack() as stack:
            self._folder = folder = Path(stack.enter_context(tempfile.TemporaryDirectory("-mail")))
            os.chown(folder, user.pw_uid, -1)
            self.imap, self.imaps, self._lmtp = _free_ports(3)
            certificate = (self._authority or trustme.CA()).issue_cert("127.0.0.1")
            certificate.private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
            config = _CONFIG.format(
                folder=folder,
                ssl="yes" if self._authority else "no",
                user=user.pw_name,
                group=grp.getgrgid(user.pw_gid).gr_name,
                password=self._password,
                more=self._more,
                imap=self.imap,
                imaps=self.imaps,
                lmtp=self._lmtp,
            )
            (folder / "dovecot.conf").write_text(config)
            for file in folder.iterdir():
                os.chown(file, user.pw_uid, -1)
            self._process = subprocess.Popen(
                [command, "-F", "-c", folder / "dovecot.conf"],
                cwd=folder,
                env={},
                **({} if os.geteuid() else ids),
            )
            stack.callback(self._stop)
            self._wait_until_up()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def deliver(self, mailbox, mail, *, sender="someone@people.example"):
        with smtplib.LMTP("127.0.0.1", self._lmtp, "localhost") as client:
            client.sendmail(sender, [mailbox], mail)

    @contextmanager
    def opened(self, mailbox):
        """As a person's mail app."""
        with IMAPClient("127.0.0.1", self.imap, ssl=False, timeout=20) as client:
            client.login(mailbox, self._password)
            client.select_folder("INBOX")
            yield client

    def sessions(self):
        found = []
        for child in psutil.Process(self._process.pid).children():
            with suppress(psutil.NoSuchProcess):
                found += [child] if child.name() == "imap" else []
        return found

    def freeze_sessions(self):
        for session in self.sessions():
            with suppress(psutil.NoSuchProcess):
                session.suspend()

    def _wait_until_up(self):
        deadline = time.monotonic() + 30
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), smtplib.LMTP("127.0.0.1", self._lmtp, "localhost", timeout=20):
                return
            time.sleep(0.02)
        log = self._folder / "log"
        raise AssertionError(f"Dovecot did not start: {log.exists() and log.read_text()}")

    def _stop(self):
        """Asked to stop, Dovecot takes seconds over it."""
        family = []
        with suppress(psutil.NoSuchProcess):
            master = psutil.Process(self._process.pid)
            master.suspend()
            family = [*master.children(recursive=True), master]
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()


def _free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [it.getsockname()[1] for it in held]
