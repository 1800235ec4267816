"""What is kept for later: profiles' memories, tasks' notebooks, and notes and recordings."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import bindparam, delete, insert, select, update

from wakeful.domain.ids import digest
from wakeful.domain.types import Instant, Model, Problem, new_id
from wakeful.ledger.schema import memories, notebooks, records, tasks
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


_BATCH = 1000


class Record(Model):
    id: str
    text: str
    tags: list[str]
    audio: str | None = None
    """The name of its file in the home's records folder."""
    transcript: str | None = None
    transcription_error: Problem | None = None
    task_ids: list[str] = []
    created_at: Instant

    @property
    def words(self) -> str:
        return "\n\n".join(filter(None, (self.text, self.transcript)))


class RecordsReader(Queries):
    def get(self, record_id: str) -> Record | None:
        rows = self._db.execute(select(records).where(records.c.id == record_id)).all()
        return next(iter(self._load(rows)), None)

    def page(
        self, limit: int, cursor: int | None, *, tag: str | None = None, text: str | None = None
    ) -> Page[Record]:
        query = select(records)
        if tag is not None:
            query = query.where(records.c.tags.contains(f"\n{tag}\n", autoescape=True))
        if text is not None:
            query = query.where(records.c.seq.in_(self._matching(query, text, limit + 1, cursor)))
        found = self._page(query, limit, cursor, lambda row: row)
        return Page(self._load(found.items), found.next_cursor)

    def _matching(self, query: Any, text: str, enough: int, cursor: int | None) -> list[int]:
        """The newest rows of `query` that hold the text's words."""
        kept: list[int] = []
        numbers = query.with_only_columns(records.c.seq)
        while len(kept) < enough and (
            keys := self._use(SearchReader).find("record", None, text, _BATCH, cursor)
        ):
            kept += self._db.scalars(numbers.where(records.c.seq.in_(keys)))
            cursor = keys[-1]
        return kept

    def _load(self, rows: Sequence[Any]) -> list[Record]:
        made = self._tasks_made([row.id for row in rows])
        return [
            Record(
                **{n: getattr(row, n) for n in ("id", "created_at", "text", "audio", "transcript")},
                tags=list(filter(None, row.tags.split("\n"))),
                transcription_error=row.error_code
                and Problem(code=row.error_code, message=row.error_message),
                task_ids=made.get(row.id, []),
            )
            for row in rows
        ]

    def _tasks_made(self, record_ids: list[str]) -> dict[str, list[str]]:
        made = defaultdict(list)
        query = select(tasks.c.record_id, tasks.c.id).where(tasks.c.record_id.in_(record_ids))
        for record_id, task_id in self._db.execute(query.order_by(tasks.c.seq)):
            made[record_id].append(task_id)
        return made


class RecordsWriter(RecordsReader):
    def add(self, record: Record) -> None:
        self._store(insert(records), record)

    def save(self, record: Record) -> None:
        self._store(update(records).where(records.c.id == record.id), record)

    def delete(self, record_id: str) -> None:
        gone = delete(records).where(records.c.id == record_id).returning(records.c.seq)
        self._use(SearchWriter).drop("record", self._db.scalars(gone).all())

    def _store(self, statement: Any, record: Record) -> None:
        error = record.transcription_error
        statement = statement.values(
            **{n: getattr(record, n) for n in ("id", "created_at", "text", "audio", "transcript")},
            tags="\n".join(["", *record.tags, ""]),
            error_code=error and error.code,
            error_message=error and error.message,
        )
        key = self._db.execute(statement.returning(records.c.seq)).scalar_one()
        self._use(SearchWriter).put("record", key, "", " ".join([*record.tags, record.words]))
