"""What work needs of a host, what each host answers, and which host keeps watch for a task."""

from collections import Counter, defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta

from sqlalchemy import Connection, bindparam, delete, func, select
from sqlalchemy.dialects.postgresql import insert

from wakeful.domain.host import Need
from wakeful.ledger.schema.fleet import keepers, needs, offers
from wakeful.ledger.schema.runs import runs
from wakeful.ledger.schema.tasks import tasks

NEEDS, OFFERS = "needs", "offers"
"""What to watch in order to hear of a new need, and of an answer to one."""

Answers = dict[str, str | None]
"""By host: what it lacks, or None if it can do the work."""

_RECENT = timedelta(minutes=1)
_ASKED = select(needs.c.asked_at).where(needs.c.key == bindparam("key"))
_OFFERS = select(offers).where(offers.c.need.in_(bindparam("keys", expanding=True)))
_KEEPER = select(keepers.c.host).where(keepers.c.task_id == bindparam("task"))
_AWAITING = select(tasks.c.id, keepers.c.host).outerjoin(keepers)
_AWAITING = _AWAITING.where(tasks.c.check_slot.is_not(None)).order_by(tasks.c.check_slot)


class Needs:
    def __init__(self, connection: Connection, touched: set[str]) -> None:
        self._db = connection
        self._touched = touched

    def is_asked(self, need: Need, now: datetime) -> bool:
        asked_at = self._db.scalar(_ASKED, {"key": need.key})
        return asked_at is not None and asked_at > now - _RECENT

    def ask(self, need: Need, now: datetime) -> None:
        if not self.is_asked(need, now):
            new = insert(needs).values(key=need.key, asked_at=now, body=need.model_dump_json())
            self._db.execute(
                new.on_conflict_do_update(index_elements=["key"], set_={"asked_at": now})
            )
            self._touched.add(NEEDS)

    def to_survey(self, host: str, limit: int, *, again: bool) -> list[tuple[Need, Answers]]:
        """Those that the host has not answered, then with `again` the latest, with its answer."""
        ours = (offers.c.need == needs.c.key) & (offers.c.host == host)
        query = select(needs.c.body, offers.c.host, offers.c.lack).outerjoin(offers, ours)
        query = query if again else query.where(offers.c.host.is_(None))
        query = query.order_by(offers.c.host.is_not(None), needs.c.asked_at.desc()).limit(limit)
        return [
            (Need.model_validate_json(row.body), {row.host: row.lack} if row.host else {})
            for row in self._db.execute(query)
        ]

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

    def answers(self, keys: Collection[str]) -> dict[str, Answers]:
        found: dict[str, Answers] = defaultdict(dict)
        for row in self._db.execute(_OFFERS, {"keys": list(keys)}):
            found[row.need][row.host] = row.lack
        return found

    def forget(self, before: datetime, but: Collection[str]) -> None:
        self._db.execute(delete(needs).where(needs.c.asked_at < before, needs.c.key.not_in(but)))

    def last_host_in(self, session_id: str) -> str | None:
        query = select(runs.c.host).where(
            runs.c.session_id == session_id, runs.c.started_at.is_not(None)
        )
        return self._db.execute(query.order_by(runs.c.seq.desc()).limit(1)).scalar()


class Keepers:
    """A task's checks and file events stay with one host, for as long as that can do them."""

    def __init__(self, connection: Connection) -> None:
        self._db = connection

    def of(self, task_id: str) -> str | None:
        return self._db.execute(_KEEPER, {"task": task_id}).scalar()

    def of_checks(self) -> dict[str, str | None]:
        """For each task whose slot awaits its check."""
        return dict(iter(self._db.execute(_AWAITING)))

    def among(self, task_ids: Collection[str]) -> dict[str, str]:
        query = select(keepers).where(keepers.c.task_id.in_(task_ids))
        return {row.task_id: row.host for row in self._db.execute(query)}

    def counts(self) -> Counter[str]:
        query = select(keepers.c.host, func.count()).group_by(keepers.c.host)
        return Counter(dict(iter(self._db.execute(query))))

    def appoint(self, task_id: str, host: str) -> None:
        self._db.execute(insert(keepers), {"task_id": task_id, "host": host})

    def release(self, task_id: str) -> None:
        self._db.execute(delete(keepers).where(keepers.c.task_id == task_id))

    def release_all(self, host: str, but: Collection[str]) -> None:
        self._db.execute(
            delete(keepers).where(keepers.c.host == host, keepers.c.task_id.not_in(but))
        )
