"""The database under a trial's host, and what can go wrong with it."""

import sqlite3
from contextlib import closing, contextmanager, nullcontext

import psycopg

from tests.support.commit_relay import CommitRelay
from tests.support.postgres import running_postgres
from wakeful.ledger.connect import postgres_engine, read_only_sqlite_engine

_ANSWERS_LOST = 0.05


class SQLite:
    config = ""

    def __init__(self, file):
        self._file = file

    def engine(self):
        return read_only_sqlite_engine(str(self._file))

    def faulty(self, dealt):
        return nullcontext()

    @contextmanager
    def locked(self):
        with closing(sqlite3.connect(self._file, timeout=60)) as other:
            other.execute("BEGIN IMMEDIATE")
            yield


class PostgreSQL:
    def __init__(self, url, relay):
        self._url, self._relay = url, relay
        self.config = f'database_url = "{relay.url}"\n'

    def engine(self):
        return postgres_engine(self._url)

    @contextmanager
    def faulty(self, dealt):
        self._relay.rate = _ANSWERS_LOST
        yield
        self._relay.rate = 0
        dealt["a commit's answer is lost"] = self._relay.lost

    @contextmanager
    def locked(self):
        with psycopg.connect(self._url) as other:
            other.execute("LOCK TABLE inbox, runs IN EXCLUSIVE MODE")
            yield


def on_sqlite(host):
    return nullcontext(SQLite(host.home / "wakeful.db"))


@contextmanager
def on_postgres(seed):
    with running_postgres() as server:
        url = server.new_database()
        with CommitRelay(url, seed=seed) as relay:
            yield PostgreSQL(url, relay)
