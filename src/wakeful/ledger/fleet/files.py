"""What the hosts' homes share: sealed files, watches' baselines, and where runs could write."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, delete, exists, func, or_, select
from sqlalchemy.dialects.postgresql import insert

from wakeful.domain.run import RunStatus
from wakeful.ledger.schema import runs, sessions, shared_files, tasks, watch_baselines, write_spans
from wakeful.ledger.tables import Queries

FILES = "files"
"""What to watch in order to hear of a change to a shared file."""

_VERSION = select(func.coalesce(func.max(shared_files.c.version), 0))


def _next_number(connection: Connection, column: ColumnElement[int], now: datetime) -> int:
    """Based on the clock, so that a new or restored ledger repeats no number that a home saw."""
    last = connection.execute(select(func.max(column))).scalar() or 0
    return max(last + 1, int(now.timestamp() * 1000))


@dataclass(frozen=True)
class SharedFile:
    path: str
    version: int
    executable: bool
    sealed: bytes | None
    """None if it was deleted."""


class FilesReader(Queries):
    def version(self) -> int:
        return self._db.scalar(_VERSION) or 0

    def versions_after(self, version: int) -> dict[str, int]:
        query = select(*shared_files.c["path", "version"]).where(shared_files.c.version > version)
        return dict(iter(self._db.execute(query)))

    def deleted_after(self, version: int) -> set[str]:
        query = select(shared_files.c.path).where(shared_files.c.version > version)
        return set(self._db.scalars(query.where(shared_files.c.sealed.is_(None))))

    def get(self, path: str) -> SharedFile | None:
        row = self._db.execute(select(shared_files).where(shared_files.c.path == path)).first()
        return SharedFile(*row) if row else None

    def has_other_than(self, path: str) -> bool:
        others = exists().where(shared_files.c.path != path, shared_files.c.sealed.is_not(None))
        return bool(self._db.scalar(select(others)))

    def owners_among(self, ids: Collection[str]) -> set[str]:
        """Those that are the id of a task, a session or a run."""
        found = (select(it.c.id).where(it.c.id.in_(ids)) for it in (tasks, sessions, runs))
        return {it for query in found for it in self._db.scalars(query)}


class FilesWriter(FilesReader):
    def put(self, path: str, sealed: bytes | None, now: datetime, executable: bool = False) -> int:
        version = _next_number(self._db, shared_files.c.version, now)
        row = {"version": version, "executable": executable, "sealed": sealed}
        new = insert(shared_files).values(path=path, **row)
        self._db.execute(new.on_conflict_do_update(index_elements=["path"], set_=row))
        self._touched.add(FILES)
        return version


class BaselinesReader(Queries):
    def get(self, task_id: str, folder: str, digest: str) -> str | None:
        query = select(watch_baselines.c.state).filter_by(task_id=task_id, folder=folder)
        return self._db.execute(query.filter_by(digest=digest)).scalar()


class BaselinesWriter(BaselinesReader):
    def put(self, task_id: str, folder: str, digest: str, state: str) -> None:
        row = {"task_id": task_id, "folder": folder, "digest": digest, "state": state}
        self._db.execute(insert(watch_baselines).on_conflict_do_nothing(), row)

    def keep_only(self, task_id: str, folder: str, digests: Collection[str]) -> None:
        theirs = delete(watch_baselines).filter_by(task_id=task_id, folder=folder)
        self._db.execute(theirs.where(watch_baselines.c.digest.not_in(digests)))


_spans = write_spans.c


@dataclass(frozen=True)
class Span:
    seq: int
    run_id: str
    host: str
    folders: list[str]
    since: datetime
    is_open: bool
    finished_at: datetime | None


class SpansReader(Queries):
    """When and where confined runs could write, for hosts that may share a disk with them."""

    def of_others(self, host: str, after: int, also: Collection[int], limit: int) -> list[Span]:
        query = select(write_spans, runs.c.status == RunStatus.RUNNING, runs.c.finished_at)
        query = query.join(runs).where(
            _spans.host != host, or_(_spans.seq > after, _spans.seq.in_(also))
        )
        return [Span(*row) for row in self._db.execute(query.order_by(_spans.seq).limit(limit))]


class SpansWriter(SpansReader):
    def add(self, run_id: str, host: str, folders: list[str], now: datetime) -> None:
        row = {"run_id": run_id, "host": host, "folders": folders, "since": now}
        self._db.execute(
            insert(write_spans), {"seq": _next_number(self._db, _spans.seq, now), **row}
        )
