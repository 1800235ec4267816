"""Requests that one host got and only another can answer. Each is taken up at most once."""

from datetime import datetime

from sqlalchemy import Connection, delete, insert, select, update

from wakeful.ledger.schema.fleet import errands

ERRANDS = "errands"
"""What to watch in order to hear of a new one."""


class Errands:
    def __init__(self, connection: Connection, touched: set[str]) -> None:
        self._db = connection
        self._touched = touched

    def add(self, errand_id: str, host: str, request: str, now: datetime) -> None:
        row = {"id": errand_id, "host": host, "request": request, "at": now}
        self._db.execute(insert(errands), row)
        self._touched.add(ERRANDS)

    def waiting(self, host: str, since: datetime) -> dict[str, str]:
        query = select(*errands.c["id", "request"]).where(errands.c.host == host)
        fresh = query.where(errands.c.request.is_not(None), errands.c.at >= since)
        return dict(iter(self._db.execute(fresh)))

    def take(self, host: str, since: datetime) -> dict[str, str]:
        taken = self.waiting(host, since)
        self._db.execute(update(errands).where(errands.c.id.in_(taken)).values(request=None))
        return taken

    def answer(self, errand_id: str, reply: str) -> None:
        self._db.execute(update(errands).where(errands.c.id == errand_id).values(reply=reply))
        self._touched.add(errand_id)

    def reply(self, errand_id: str) -> str | None:
        return self._db.execute(select(errands.c.reply).where(errands.c.id == errand_id)).scalar()

    def remove(self, errand_id: str) -> None:
        self._db.execute(delete(errands).where(errands.c.id == errand_id))

    def forget(self, before: datetime) -> None:
        self._db.execute(delete(errands).where(errands.c.at < before))
