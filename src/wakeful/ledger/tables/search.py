"""Full-text search: FTS5 on SQLite and GIN on PostgreSQL.

Text is split into terms here, so that both databases agree, in any language.

"""

import json
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, get_args

from sqlalchemy import Connection, bindparam, delete, insert, select, text

from wakeful.domain.ids import digest
from wakeful.ledger.schema import search_terms
from wakeful.ledger.tables import Queries
from wakeful.ledger.tables.words import key_terms, required_terms, terms_of

Kind = Literal["message", "memory", "record"]

LONGEST_INDEXED = 256 * 1024
# A kind's number is stored in each row's id and terms, so a new kind goes last.
_NUMBERS = {kind: number for number, kind in enumerate(get_args(Kind))}
_KEYS = 2**48
_MOST_TERMS = 128
_QUERY_END = 4000
"""How much is read from each end of a long query."""
_COMMON = 50
"""A term in this many rows says little, so no more of its rows are read."""

_INSERT = insert(search_terms)
_DELETE = delete(search_terms).where(search_terms.c.id == bindparam("row"))
_TERMS = select(search_terms).where(search_terms.c.id.in_(bindparam("rows", expanding=True)))


class SearchReader(Queries):
    def __init__(self, connection: Connection, touched: set[str]) -> None:
        super().__init__(connection, touched)
        self._index = _Fts5(connection) if connection.dialect.name == "sqlite" else _Gin(connection)

    def find(
        self,
        kind: Kind,
        scope: str | None,
        query: str,
        limit: int,
        cursor: int | None = None,
        *,
        any_word: bool = False,
    ) -> list[int]:
        """Keys below `cursor`: with every word, highest first, or with any word, best first."""
        if len(query) > 2 * _QUERY_END:
            query = (
                f"{query[:_QUERY_END].rsplit(' ', 1)[0]} {query[-_QUERY_END:].split(' ', 1)[-1]}"
            )
        terms = _marked(kind, (any_word and key_terms(query)) or required_terms(query))
        if not terms:
            return []
        if len(terms) > _MOST_TERMS:  # A long prompt says what it is about at its start or its end.
            terms = terms[: _MOST_TERMS * 3 // 4] + terms[-_MOST_TERMS // 4 :]
        within = _marked(kind, _scope_terms(scope))
        below = _row(kind, _KEYS if cursor is None else min(cursor, _KEYS))
        if any_word:
            rows = self._best(terms, within, below, limit)
        else:
            rows = self._index.with_all([*terms, *within], below, limit)
        return [row % _KEYS for row in rows]

    def _best(self, terms: list[str], within: list[str], below: int, limit: int) -> list[int]:
        """Rank by how many of the terms a row has, and how rare they are."""
        enough = max(_COMMON, limit)
        weights: dict[str, float] = {}
        scores: defaultdict[int, float] = defaultdict(float)
        for term, rows in zip(
            terms, self._index.with_each(terms, within, below, enough), strict=True
        ):
            weights[term] = math.log(1 + enough / max(len(rows), 1))
            for row in rows:
                scores[row] += weights[term]
        likely = sorted(scores, key=lambda row: (scores[row], row), reverse=True)[: 2 * enough]
        # Only some rows of a common term were read, so the likely ones are scored again in full.
        for row, stored in self._db.execute(_TERMS, {"rows": likely}):
            held = stored.split() if isinstance(stored, str) else stored
            scores[row] = math.fsum(weights.get(term, 0) for term in held)
        return sorted(likely, key=lambda row: (scores[row], row), reverse=True)[:limit]


class SearchWriter(SearchReader):
    def put(self, kind: Kind, key: int, scope: str, text: str) -> None:
        """Index a text, in place of any that had this key."""
        row = _row(kind, key)
        terms = _marked(kind, [*_scope_terms(scope), *terms_of(text[:LONGEST_INDEXED])])
        self._db.execute(_DELETE, {"row": row})
        self._db.execute(_INSERT, {"id": row, "terms": self._index.stored(terms)})

    def drop(self, kind: Kind, keys: Iterable[int]) -> None:
        if rows := [{"row": _row(kind, key)} for key in keys]:
            self._db.execute(_DELETE, rows)


def _row(kind: Kind, key: int) -> int:
    return _NUMBERS[kind] * _KEYS + key


def _marked(kind: Kind, terms: list[str]) -> list[str]:
    """Prefix terms by kind, so that many messages do not slow a search of memories."""
    mark = str(_NUMBERS[kind])
    return [mark + term for term in terms]


def _scope_terms(scope: str | None) -> list[str]:
    return [] if scope is None else [f"§{digest(scope)}"]  # No word holds that sign.


class _Fts5:
    _NEWEST = (
        "SELECT rowid AS id FROM search_index WHERE search_index MATCH {} AND rowid < :below"
        " ORDER BY rowid DESC LIMIT :limit"
    )
    _ALL = text(_NEWEST.format(":match"))
    _EACH = text(
        f"SELECT (SELECT json_group_array(id) FROM ({_NEWEST.format('asked.value')}))"
        " FROM json_each(:matches) AS asked ORDER BY asked.key"
    )

    def __init__(self, connection: Connection) -> None:
        self._db = connection

    def stored(self, terms: list[str]) -> str:
        return " ".join(terms)

    def with_all(self, terms: list[str], below: int, limit: int) -> list[int]:
        values = {"match": self._match(terms), "below": below, "limit": limit}
        return list(self._db.scalars(self._ALL, values))

    def with_each(
        self, terms: list[str], within: list[str], below: int, limit: int
    ) -> list[list[int]]:
        matches = json.dumps([self._match([term, *within]) for term in terms], ensure_ascii=False)
        values = {"matches": matches, "below": below, "limit": limit}
        return [json.loads(rows) for rows in self._db.scalars(self._EACH, values)]

    def _match(self, terms: list[str]) -> str:
        return " ".join(f'"{term}"' for term in terms)  # A term never holds a quote.


class _Gin:
    """The planner cannot know which words go together, and would bet on reading rows in order.

    So these queries leave it no choice: `id + 0` hides the primary key from it.
    """

    _AMONG_NEWEST = text(
        "SELECT id FROM"
        " (SELECT * FROM search_terms WHERE id < :below ORDER BY id DESC LIMIT 3000) AS newest"
        " WHERE terms @> CAST(:terms AS text[]) ORDER BY id DESC LIMIT :limit"
    )
    _ALL = text(
        "SELECT id FROM search_terms WHERE terms @> CAST(:terms AS text[]) AND id + 0 < :below"
        " ORDER BY id + 0 DESC LIMIT :limit"
    )
    _EACH = text(
        "SELECT ARRAY(SELECT id FROM search_terms"
        " WHERE terms @> (CAST(:within AS text[]) || asked.term) AND id + 0 < :below LIMIT :limit)"
        " FROM unnest(CAST(:terms AS text[])) WITH ORDINALITY AS asked (term, place) ORDER BY place"
    )
    _USE_THE_INDEX = text(
        "SELECT set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)"
    )

    def __init__(self, connection: Connection) -> None:
        self._db = connection

    def stored(self, terms: list[str]) -> list[str]:
        return terms

    def with_all(self, terms: list[str], below: int, limit: int) -> list[int]:
        values = {"terms": terms, "below": below, "limit": limit}
        # The index gives every match before any is sorted, which is slow for common words.
        if len(rows := list(self._db.scalars(self._AMONG_NEWEST, values))) == limit:
            return rows
        self._db.execute(self._USE_THE_INDEX)
        return list(self._db.scalars(self._ALL, values))

    def with_each(
        self, terms: list[str], within: list[str], below: int, limit: int
    ) -> list[list[int]]:
        self._db.execute(self._USE_THE_INDEX)
        values = {"terms": terms, "within": within, "below": below, "limit": limit}
        return list(self._db.scalars(self._EACH, values))
