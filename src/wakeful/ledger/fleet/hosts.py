"""The hosts. Procrastinate's registry of workers says which are alive; this says who they are."""

from datetime import datetime

from sqlalchemy import Connection, column, delete, func, select, table, text, update
from sqlalchemy.dialects.postgresql import insert

from wakeful.domain.host import Card, Host
from wakeful.ledger.fleet.jobs import ask
from wakeful.ledger.schema.fleet import hosts, keepers, offers

HOSTS = "hosts"
"""What to watch in order to hear of any change to a host."""

_workers = table("procrastinate_workers", column("id"), column("last_heartbeat"))
_jobs = table("procrastinate_jobs", column("worker_id"), column("status"))
_RUNNING = select(func.count()).where(
    _jobs.c.worker_id == hosts.c.worker, _jobs.c.status == text("'doing'")
)
_ALL = select(hosts, _workers.c.last_heartbeat, _RUNNING.scalar_subquery().label("running"))
_ALL = _ALL.outerjoin_from(hosts, _workers, _workers.c.id == hosts.c.worker).order_by(hosts.c.name)
_PRESENT = _ALL.where(hosts.c.worker.is_not(None))
_SENIOR = select(func.min(hosts.c.worker))


class Hosts:
    def __init__(self, connection: Connection, touched: set[str]) -> None:
        self._db = connection
        self._touched = touched

    def all(self, *, gone: bool = False) -> dict[str, Host]:
        """By name. With `gone`, also those that have stopped or were lost."""
        return {
            row.name: Host(
                name=row.name,
                worker=row.worker,
                registered=row.last_heartbeat is not None,
                draining=row.draining,
                lost=row.lost,
                seen_at=row.last_heartbeat or row.seen_at,
                running=row.running,
                sealed_key=row.sealed_key,
                card=Card.model_validate_json(row.card),
            )
            for row in self._db.execute(_ALL if gone else _PRESENT)
        }

    def senior(self) -> int | None:
        """The worker that has been registered longest."""
        return self._db.execute(_SENIOR).scalar()

    def register(self, name: str, card: Card, now: datetime) -> int:
        worker: int = ask(self._db, "register_worker").scalar_one()
        row = {"worker": worker, "lost": False, "seen_at": now, "card": card.model_dump_json()}
        new = insert(hosts).values(name=name, draining=False, **row)
        self._db.execute(new.on_conflict_do_update(index_elements=["name"], set_=row))
        self._touched.add(HOSTS)
        return worker

    def prune(self, seconds: float) -> list[int]:
        """Strike off the workers that have been silent for so long."""
        pruned = ask(self._db, "prune_stalled_workers", seconds_since_heartbeat=seconds)
        return list(pruned.scalars())

    def unregister(self, host: Host, *, lost: bool) -> None:
        ask(self._db, "unregister_worker", worker_id=host.worker)
        self._set(host.name, worker=None, lost=lost, seen_at=host.seen_at, sealed_key=None)
        self._db.execute(delete(keepers).where(keepers.c.host == host.name))
        self._db.execute(delete(offers).where(offers.c.host == host.name))

    def forget_gone(self, before: datetime) -> None:
        self._db.execute(delete(hosts).where(hosts.c.worker.is_(None), hosts.c.seen_at < before))

    def show(self, host: Host, card: Card) -> None:
        self._touched.add(HOSTS)
        if card.questions != host.card.questions:  # News for the pages that show those runs.
            self._touched.update(it.run_id for it in (*card.questions, *host.card.questions))
        ours = update(hosts).where(hosts.c.worker == host.worker)
        self._db.execute(ours.values(card=card.model_dump_json()))

    def set_draining(self, name: str, draining: bool) -> None:
        self._set(name, draining=draining)

    def hand_key(self, name: str, sealed_key: bytes) -> None:
        self._set(name, sealed_key=sealed_key)

    def _set(self, name: str, **values: object) -> None:
        self._touched.add(HOSTS)
        self._db.execute(update(hosts).where(hosts.c.name == name).values(values))
