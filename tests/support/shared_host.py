"""One host process that many tests use in turn, since starting one takes two seconds.

Each test finds it as a new one. Whatever is under way is ended through the API; then every table
and every file goes, whatever wrote it, so that a new kind of thing needs no line here. Only the
day's total of model tokens lasts, in the host's memory: test `host_budget` on a host of its own.
"""

import shutil
import sqlite3
from contextlib import closing, contextmanager
from copy import copy
from pathlib import Path

from tests.support.host import Host, eventually
from wakeful.ledger.schema import metadata

_EMPTIED = [it.name for it in metadata.sorted_tables if it.name != "uptime"]


class SharedHost:
    def __init__(self, new_folder):
        self._new_folder = new_folder
        self._host = None

    @contextmanager
    def lend(self, workspace):
        """A host that cannot be emptied fails the test that had it, and is not lent again."""
        if self._host is None:
            self._host = Host(self._new_folder()).start()
            self._own_files = set(self._host.home.iterdir()) - {self._host.home / "config.toml"}
        lent = copy(self._host)
        lent.env, lent.workspace = dict(lent.env), workspace
        emptied = False
        try:
            yield lent
            if self._can_be_emptied():
                self._empty()
                emptied = True
        finally:
            if not emptied:
                lent.close()  # The test may have started another process in the home.
                self.close()

    def close(self):
        if self._host:
            self._host.close()
        self._host = None

    def _can_be_emptied(self):
        # The devices' listener, once it is open, lasts as long as the process.
        return self._host.process.poll() is None and not (self._host.home / "devices").exists()

    def _empty(self):
        host = self._host
        with closing(sqlite3.connect(host.home / "wakeful.db", timeout=30)) as ledger:
            _end_work(host, ledger)
            with ledger:
                for table in _EMPTIED:
                    ledger.execute(f"DELETE FROM {table}")
        left = {*host.home.iterdir(), *Path(host.env["HOME"]).iterdir()} - self._own_files
        # Moved, not deleted: that works whatever their modes, and they explain a failure.
        aside = self._new_folder()
        for number, path in enumerate(left):
            path.rename(aside / f"{number}-{path.name}")
        shutil.copy(host.home / "host.log", aside)
        (host.home / "host.log").write_text("")
        host.configure("")


def _end_work(host, ledger):
    """End all that the host holds in memory too: runs, watches, sends and channels."""

    def ids(query):
        return [id for (id,) in ledger.execute(query)]

    def is_idle():
        # Again each time, since a run may make a task or send a message until it is ended.
        for task in ids("SELECT id FROM tasks"):
            host.call("task delete", id=task)
        for session in ids(
            "SELECT session_id FROM runs WHERE status IN ('queued', 'running') AND task_id IS NULL"
            " UNION SELECT session_id FROM goals WHERE status = 'active'"
        ):
            host.call("session cancel", id=session)
        with ledger:
            ledger.execute("DELETE FROM deliveries WHERE status != 'sending'")
        return not ids(
            "SELECT id FROM tasks UNION SELECT id FROM deliveries"
            " UNION SELECT id FROM runs WHERE status IN ('queued', 'running')"
        )

    eventually(is_idle)
    host.configure("")  # A channel that the settings name cannot be deleted.
    for channel in host.call("channel list", limit=1000)["items"]:
        host.call("channel delete", name=channel["name"])
