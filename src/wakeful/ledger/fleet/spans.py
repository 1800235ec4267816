"""When confined runs could write where, for hosts that may share a disk with them."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, insert, or_, select

from wakeful.domain.run import RunStatus
from wakeful.ledger.fleet.files import next_number
from wakeful.ledger.schema.fleet import write_spans
from wakeful.ledger.schema.runs import runs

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


class Spans:
    def __init__(self, connection: Connection) -> None:
        self._db = connection

    def add(self, run_id: str, host: str, folders: list[str], now: datetime) -> None:
        row = {"run_id": run_id, "host": host, "folders": folders, "since": now}
        self._db.execute(
            insert(write_spans), {"seq": next_number(self._db, _spans.seq, now), **row}
        )

    def of_others(self, host: str, after: int, also: Collection[int], limit: int) -> list[Span]:
        query = select(write_spans, runs.c.status == RunStatus.RUNNING, runs.c.finished_at)
        query = query.join(runs).where(
            _spans.host != host, or_(_spans.seq > after, _spans.seq.in_(also))
        )
        return [Span(*row) for row in self._db.execute(query.order_by(_spans.seq).limit(limit))]
