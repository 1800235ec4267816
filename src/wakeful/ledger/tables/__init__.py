"""The queries, in a file for each topic. A topic's reader cannot write; its writer does both."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from sqlalchemy import Connection

from wakeful.domain.types import Model

T = TypeVar("T")
M = TypeVar("M", bound=Model)
Q = TypeVar("Q", bound="Queries")


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    next_cursor: int | None


class Queries:
    def __init__(self, connection: Connection, touched: set[str]) -> None:
        self._db = connection
        self._touched = touched
        """The ids of what has changed, for those who wait on it to hear after the commit."""

    def _use(self, topic: type[Q]) -> Q:
        """Another topic's queries, in the same transaction."""
        return topic(self._db, self._touched)

    def _page(
        self, query: Any, limit: int, cursor: int | None, load: Callable[[Any], T]
    ) -> Page[T]:
        """Newest first, by row number, which stays right while rows are being added."""
        seq = query.selected_columns.seq
        if cursor is not None:
            query = query.where(seq < cursor)
        rows = self._db.execute(query.order_by(seq.desc()).limit(limit + 1)).all()
        more = len(rows) > limit
        return Page(list(map(load, rows[:limit])), rows[limit - 1].seq if more else None)


def from_row(model: type[M], row: Any, **more: object) -> M:
    """Fill a model's fields from the columns of the same names, and from `more`."""
    return model(**{it: getattr(row, it) for it in model.model_fields if it not in more}, **more)


def require_move(moves: Mapping[T, Container[T]], was: T, to: T) -> None:
    """A change of status that `moves` does not list is a bug, and must not reach the ledger."""
    if to != was and to not in moves.get(was, ()):
        raise RuntimeError(f"{type(was).__name__} cannot go from {was} to {to}")
