"""Notes and recordings that were saved for later."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import delete, insert, select, update

from wakeful.domain.types import Instant, Model, Problem
from wakeful.ledger.schema import records, tasks
from wakeful.ledger.tables import Page, Queries
from wakeful.ledger.tables.search import SearchReader, SearchWriter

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
