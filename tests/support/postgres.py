"""A throwaway PostgreSQL server, reached through a socket in its own folder."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from glob import glob
from pathlib import Path

import psycopg

# Debian and Homebrew keep the server's programs off PATH.
_FOLDERS = ("/usr/lib/postgresql/*/bin", "/opt/homebrew/opt/postgresql*/bin", "/usr/pgsql-*/bin")


def programs():
    """The folder that holds initdb and pg_ctl, or None."""
    folders = [found for pattern in _FOLDERS for found in sorted(glob(pattern), reverse=True)]
    initdb = shutil.which("initdb", path=os.pathsep.join([*folders, os.environ["PATH"]]))
    return Path(initdb).resolve().parent if initdb else None


class Postgres:
    def __init__(self, folder, pg_ctl):
        self._folder = folder
        self.pg_ctl = pg_ctl

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, name):
        return f"postgresql://wakeful@/{name}?host={self._folder}"


@contextmanager
def running_postgres(settings="", within="/tmp", launcher=()):
    """`settings` are further options for the server. `launcher` goes before each command."""
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 and not launcher else None
    with tempfile.TemporaryDirectory(prefix="pg-", dir=within) as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [*launcher, programs() / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run(
            "initdb",
            "--username=wakeful",
            "--auth=trust",
            "--no-sync",
            "--encoding=UTF8",
            "--no-locale",
        )
        with open(f"{folder}/data/pg_hba.conf", "a") as rules:
            rules.write("host all all samenet trust\n")  # For when `settings` has it listen.
        options = f"-k {folder} -c listen_addresses='' -c fsync=off {settings}"
        starting = ("--wait", "--log", f"{folder}/log", "--options", options)
        run("pg_ctl", "start", *starting)
        try:
            yield Postgres(folder, lambda *words: run("pg_ctl", *words, *starting))
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
