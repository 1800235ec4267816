"""A PostgreSQL server that writes to the disk, and what a stretch of work costs it."""

import random
import threading
import time
from contextlib import contextmanager
from statistics import fmean
from types import SimpleNamespace

import psycopg

from tests.support.postgres import running_postgres

# In the benchmarks' namespace we pass for root, which PostgreSQL refuses, and no other user exists.
_NOT_ROOT = ("unshare", "--user", "--map-user=1", "--map-group=1")
_SETTINGS = "-c fsync=on -c shared_preload_libraries=pg_stat_statements"
_LOCK_HELD = """SELECT EXISTS (
    SELECT FROM pg_locks WHERE locktype = 'advisory' AND mode = 'ExclusiveLock' AND granted)"""
_TOTALS = """
    SELECT pg_current_wal_insert_lsn() - '0/0', sum(calls),
        sum(calls) FILTER (WHERE query ILIKE 'BEGIN%'),
        sum(calls) FILTER (WHERE query LIKE '%pg_advisory_xact_lock(%'),
        sum(total_exec_time) FILTER (WHERE query NOT LIKE '%pg_advisory_xact_lock(%')
    FROM pg_stat_statements JOIN pg_database ON oid = dbid WHERE datname != current_database()"""
_TOTALED = ("wal_bytes", "statements", "transactions", "turns", "server_ms")


class Meter:
    """It looks on from another database of the server, so that it does not count itself."""

    def __init__(self, connection):
        self._db = connection
        connection.execute("CREATE EXTENSION pg_stat_statements")

    @contextmanager
    def cost(self):
        """Filled in when the block ends."""
        cost, held, done = SimpleNamespace(), [], threading.Event()

        def sample():  # At random moments, so as not to keep step with a schedule.
            while not done.wait(random.uniform(0, 0.02)):
                held.append(self._one(_LOCK_HELD)[0])

        before, began = self._one(_TOTALS), time.monotonic()
        (sampler := threading.Thread(target=sample, daemon=True)).start()
        try:
            yield cost
        finally:
            done.set()
            sampler.join()
        cost.seconds = time.monotonic() - began
        cost.lock_ms = fmean(held) * cost.seconds * 1000
        for name, first, last in zip(_TOTALED, before, self._one(_TOTALS), strict=True):
            setattr(cost, name, float(last - first))

    def connections(self):
        others = "datname != current_database() AND backend_type = 'client backend'"
        return self._one(f"SELECT count(*) FROM pg_stat_activity WHERE {others}")[0]

    def _one(self, query):
        return self._db.execute(query).fetchone()


@contextmanager
def metered_postgres(folder):
    """Gives an empty database's URL, and its meter."""
    with (
        running_postgres(_SETTINGS, within=folder, launcher=_NOT_ROOT) as server,
        psycopg.connect(server.new_database(), autocommit=True) as connection,
    ):
        yield server.new_database(), Meter(connection)
