"""What work needs of a host, what each host lacks, and which host does each task's checks."""

from collections import Counter, defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta

from sqlalchemy import bindparam, delete, func, select
from sqlalchemy.dialects.postgresql import insert

from wakeful.domain.fleet import HostNeed
from wakeful.ledger.schema import keepers, needs, offers, runs, tasks
from wakeful.ledger.tables import Queries

NEEDS, OFFERS = "needs", "offers"
"""What to watch in order to hear of a new need, and of an answer to one."""

Answers = dict[str, str | None]
"""By host: what it lacks, or None if it can do the work."""

_RECENT = timedelta(minutes=1)
_ASKED = select(needs.c.asked_at).where(needs.c.key == bindparam("key"))
_OFFERS = select(offers).where(offers.c.need.in_(bindparam("keys", expanding=True)))
_WATCH_HOST = select(keepers.c.host).where(keepers.c.task_id == bindparam("task"))
_AWAITING = select(tasks.c.id, keepers.c.host).outerjoin(keepers)
_AWAITING = _AWAITING.where(tasks.c.check_slot.is_not(None)).order_by(tasks.c.check_slot)


class NeedsReader(Queries):
    def is_asked(self, need: HostNeed, now: datetime) -> bool:
        asked_at = self._db.scalar(_ASKED, {"key": need.key})
        return asked_at is not None and asked_at > now - _RECENT

    def to_answer(self, host: str, limit: int, *, again: bool) -> list[tuple[HostNeed, Answers]]:
        """The needs that the host has not answered. With `again`, recent ones and its answers."""
        ours = (offers.c.need == needs.c.key) & (offers.c.host == host)
        query = select(needs.c.body, offers.c.host, offers.c.lack).outerjoin(offers, ours)
        query = query if again else query.where(offers.c.host.is_(None))
        query = query.order_by(offers.c.host.is_not(None), needs.c.asked_at.desc()).limit(limit)
        return [
            (HostNeed.model_validate_json(row.body), {row.host: row.lack} if row.host else {})
            for row in self._db.execute(query)
        ]

    def answers(self, keys: Collection[str]) -> dict[str, Answers]:
        found: dict[str, Answers] = defaultdict(dict)
        for row in self._db.execute(_OFFERS, {"keys": list(keys)}):
            found[row.need][row.host] = row.lack
        return found

    def last_host_in(self, session_id: str) -> str | None:
        query = select(runs.c.host).where(
            runs.c.session_id == session_id, runs.c.started_at.is_not(None)
        )
        return self._db.execute(query.order_by(runs.c.seq.desc()).limit(1)).scalar()


class NeedsWriter(NeedsReader):
    def ask(self, need: HostNeed, now: datetime) -> None:
        if not self.is_asked(need, now):
            new = insert(needs).values(key=need.key, asked_at=now, body=need.model_dump_json())
            self._db.execute(
                new.on_conflict_do_update(index_elements=["key"], set_={"asked_at": now})
            )
            self._touched.add(NEEDS)

    def answer(self, host: str, lacks: dict[str, str | None]) -> None:
        still = self._db.scalars(select(needs.c.key).where(needs.c.key.in_(lacks))).all()
        new = insert(offers)
        either = new.on_conflict_do_update(
            index_elements=["need", "host"], set_={"lack": new.excluded.lack}
        )
        if still:
            self._db.execute(
                either, [{"need": it, "host": host, "lack": lacks[it]} for it in still]
            )
            self._touched.add(OFFERS)

    def forget(self, before: datetime, but: Collection[str]) -> None:
        self._db.execute(delete(needs).where(needs.c.asked_at < before, needs.c.key.not_in(but)))


class WatchHostsReader(Queries):
    """A task's watch host does its checks and sees its file events, for as long as it can."""

    def of(self, task_id: str) -> str | None:
        return self._db.execute(_WATCH_HOST, {"task": task_id}).scalar()

    def of_checks(self) -> dict[str, str | None]:
        """The watch host, if any, of each task whose slot awaits its check."""
        return dict(iter(self._db.execute(_AWAITING)))

    def among(self, task_ids: Collection[str]) -> dict[str, str]:
        query = select(keepers).where(keepers.c.task_id.in_(task_ids))
        return {row.task_id: row.host for row in self._db.execute(query)}

    def counts(self) -> Counter[str]:
        query = select(keepers.c.host, func.count()).group_by(keepers.c.host)
        return Counter(dict(iter(self._db.execute(query))))


class WatchHostsWriter(WatchHostsReader):
    def assign(self, task_id: str, host: str) -> None:
        self._db.execute(insert(keepers), {"task_id": task_id, "host": host})

    def release(self, task_id: str) -> None:
        self._db.execute(delete(keepers).where(keepers.c.task_id == task_id))

    def release_all(self, host: str, but: Collection[str]) -> None:
        self._db.execute(
            delete(keepers).where(keepers.c.host == host, keepers.c.task_id.not_in(but))
        )
