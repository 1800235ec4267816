"""What is kept for later: profiles' memories, tasks' notebooks, and notes and recordings."""

import unicodedata
from collections.abc import Collection
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, delete, insert, select, update

from wakeful.domain.ids import digest
from wakeful.domain.types import Instant, Model, new_id
from wakeful.ledger.schema import memories, notebooks
from wakeful.ledger.tables import Page, Queries, from_row
from wakeful.ledger.tables.search import SearchReader, SearchWriter

_OF_PROFILE = memories.c.profile == bindparam("profile")
_ANY = select(memories.c.seq).where(_OF_PROFILE).limit(1)
_NUMBERED = select(memories).where(memories.c.seq.in_(bindparam("keys", expanding=True)))
_NOTEBOOK = select(notebooks.c.text).where(notebooks.c.task_id == bindparam("task"))


class Memory(Model):
    id: str
    profile: str
    text: str
    task_id: str | None
    """The task whose run added it."""
    created_at: Instant
    updated_at: Instant


class MemoriesReader(Queries):
    def get(self, profile: str, memory_id: str) -> Memory | None:
        return self._one(profile, memories.c.id == memory_id)

    def texts(self, profile: str, ids: Collection[str]) -> dict[str, str]:
        """The texts of those that exist, by id."""
        query = select(memories.c.id, memories.c.text).where(_OF_PROFILE, memories.c.id.in_(ids))
        return dict(iter(self._db.execute(query, {"profile": profile}))) if ids else {}

    def saying(self, profile: str, text: str) -> Memory | None:
        """The memory with this text, ignoring letter case, spacing and a final full stop."""
        return self._one(profile, memories.c.fingerprint == _fingerprint(text))

    def page(self, profile: str, limit: int, cursor: int | None) -> Page[Memory]:
        query = select(memories).where(memories.c.profile == profile)
        return self._page(query, limit, cursor, lambda row: from_row(Memory, row))

    def relevant(self, profile: str, query: str, limit: int) -> list[Memory]:
        """Best first."""
        if self._db.scalar(_ANY, {"profile": profile}) is None:  # Most runs need go no further.
            return []
        keys = self._use(SearchReader).find("memory", profile, query, limit, any_word=True)
        rows = {row.seq: row for row in self._db.execute(_NUMBERED, {"keys": keys})}
        return [from_row(Memory, rows[key]) for key in keys]

    def _one(self, profile: str, condition: Any) -> Memory | None:
        query = select(memories).where(memories.c.profile == profile, condition)
        row = self._db.execute(query).first()
        return from_row(Memory, row) if row else None


class MemoriesWriter(MemoriesReader):
    def add(self, profile: str, text: str, task_id: str | None, now: datetime) -> Memory:
        values = {"id": new_id("mem"), "profile": profile, "task_id": task_id, "created_at": now}
        return self._store(insert(memories).values(values), text, now)

    def reword(self, memory: Memory, text: str, now: datetime) -> Memory:
        return self._store(update(memories).where(memories.c.id == memory.id), text, now)

    def delete(self, memory: Memory) -> None:
        self._delete(memories.c.id == memory.id)

    def delete_all(self, profile: str) -> None:
        self._delete(memories.c.profile == profile)

    def _store(self, statement: Any, text: str, now: datetime) -> Memory:
        statement = statement.values(text=text, fingerprint=_fingerprint(text), updated_at=now)
        row = self._db.execute(statement.returning(memories)).one()
        self._use(SearchWriter).put("memory", row.seq, row.profile, text)
        return from_row(Memory, row)

    def _delete(self, condition: Any) -> None:
        keys = self._db.scalars(delete(memories).where(condition).returning(memories.c.seq)).all()
        self._use(SearchWriter).drop("memory", keys)


class NotebooksReader(Queries):
    def get(self, task_id: str) -> str:
        return self._db.scalar(_NOTEBOOK, {"task": task_id}) or ""


class NotebooksWriter(NotebooksReader):
    def set(self, task_id: str, text: str) -> None:
        self._db.execute(delete(notebooks).where(notebooks.c.task_id == task_id))
        if text:
            self._db.execute(insert(notebooks), {"task_id": task_id, "text": text})


def _fingerprint(text: str) -> str:
    return digest(" ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(" .!。"))
