"""The queries, in a file for each topic. A topic's reader cannot write; its writer does both."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from sqlalchemy import Connection, Row, Select

Status = TypeVar("Status")


class Queries:
    def __init__(self, connection: Connection, touched: set[str]) -> None:
        self._db = connection
        self._touched = touched
        """The ids of what has changed, for those who wait on it to hear after the commit."""


def require_move(moves: Mapping[Status, Container[Status]], was: Status, to: Status) -> None:
    """A change of status that `moves` does not list is a bug, and must not reach the ledger."""
    if to != was and to not in moves.get(was, ()):
        raise RuntimeError(f"{type(was).__name__} cannot go from {was} to {to}")


Item = TypeVar("Item")


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: list[Item]
    next_cursor: int | None


def newest_first(
    connection: Connection, query: Select[*tuple[Any, ...]], limit: int, cursor: int | None
) -> Page[Row[*tuple[Any, ...]]]:
    """A page by row number, which stays right while rows are being added."""
    seq = query.selected_columns.seq
    if cursor is not None:
        query = query.where(seq < cursor)
    rows = connection.execute(query.order_by(seq.desc()).limit(limit + 1)).all()
    return Page(list(rows[:limit]), rows[limit - 1].seq if len(rows) > limit else None)
