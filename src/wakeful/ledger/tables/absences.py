"""The times when nothing was meant to run, or nothing could: pauses and the host's downtime."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import bindparam, func, insert, or_, select, update

from wakeful.domain.task import Pause
from wakeful.ledger.schema.tasks import pauses, uptime
from wakeful.ledger.tables import Queries

_UNENDED = or_(pauses.c.until.is_(None), pauses.c.until > bindparam("moment"))
_PAUSES = select(pauses).where(_UNENDED).order_by(pauses.c.seq)
_SEEN = update(uptime).where(uptime.c.since == bindparam("awake"))


class PausesReader(Queries):
    def since(self, moment: datetime) -> list[Pause]:
        """The pauses that had not ended by `moment`."""
        rows = self._db.execute(_PAUSES, {"moment": moment})
        return [Pause(row.tag, row.since, row.until) for row in rows]


class PausesWriter(PausesReader):
    def add(self, pause: Pause) -> None:
        self._db.execute(
            insert(pauses), {"tag": pause.tag, "since": pause.since, "until": pause.until}
        )

    def end(self, tag: str | None, now: datetime) -> None:
        ended = update(pauses).where(_UNENDED, pauses.c.tag.is_not_distinct_from(tag))
        self._db.execute(ended.values(until=now), {"moment": now})


@dataclass(frozen=True)
class Downtime:
    last_seen: datetime
    back_at: datetime


class UptimeReader(Queries):
    """One row for each stretch in which the host, or any host of a fleet, was awake."""

    def downtime_at(self, moment: datetime) -> Downtime | None:
        before = select(func.max(uptime.c.seen_at)).where(uptime.c.since <= moment)
        after = select(func.min(uptime.c.since)).where(uptime.c.since > moment)
        last_seen, back_at = self._db.execute(before).scalar(), self._db.execute(after).scalar()
        return (
            Downtime(last_seen, back_at) if last_seen and back_at and last_seen < moment else None
        )


class UptimeWriter(UptimeReader):
    def mark(self, since: datetime, seen_at: datetime) -> None:
        if not self._db.execute(_SEEN, {"awake": since, "seen_at": seen_at}).rowcount:
            self._db.execute(insert(uptime), {"since": since, "seen_at": seen_at})
