"""Paging by row number, which stays right while rows are being added."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from sqlalchemy import Connection, Row, Select

Item = TypeVar("Item")


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: list[Item]
    next_cursor: int | None


def newest_first(
    connection: Connection, query: Select[*tuple[Any, ...]], limit: int, cursor: int | None
) -> Page[Row[*tuple[Any, ...]]]:
    seq = query.selected_columns.seq
    if cursor is not None:
        query = query.where(seq < cursor)
    rows = connection.execute(query.order_by(seq.desc()).limit(limit + 1)).all()
    return Page(list(rows[:limit]), rows[limit - 1].seq if len(rows) > limit else None)
