"""Full-text search: FTS5 on SQLite and GIN on PostgreSQL.

Text is split into terms here, so that both databases agree, in any language.

"""

import json
import math
import re
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import Literal, get_args

from sqlalchemy import Connection, bindparam, delete, insert, select, text

from wakeful.domain.ids import digest
from wakeful.ledger.schema import search_terms
from wakeful.ledger.tables import Queries

# Thai, kana, Chinese characters and Hangul: scripts in which a space does not mark each word.
_UNSPACED = "\u0e01-\u0e4e\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0003ffff"
_RUNS = re.compile(f"([{_UNSPACED}]+)|([^\\W_{_UNSPACED}]+)")
_ACCENTS = re.compile("[\u0300-\u036f]")
_LONGEST_TERM = 64
_SNIPPET = 160
_FILLER_WORDS = """
    a about after all also am an and any are as at be been before but by can could did do does
    each for from had has have he her here him his how i if in into is it its just me more my no
    not of on only or our out please s she should so some t than that the their them then there
    these they this to up us was we were what when where which who why will with would you your
    一个 一下 什么 他们 你的 可以 我们 我的 这个 那个 的 了 是 我 请
"""


def terms_of(text: str) -> list[str]:
    """The terms under which a text is indexed."""
    return _terms(text, with_characters=True)


def required_terms(query: str) -> list[str]:
    """The terms that a text must hold to match the query."""
    return _terms(query, with_characters=False)


def key_terms(query: str) -> list[str]:
    """The terms that say what a query is about."""
    return [term for term in required_terms(query) if term not in _FILLERS]


def snippet(text: str, query: str) -> str:
    """One line of the text, round the first place that matches."""
    line = " ".join(text.split())
    folded = _fold(line)
    patterns = (
        rf"(?<![a-z0-9]){term}s?(?![a-z0-9])" if term.isascii() else term
        for term in required_terms(query[:1000])
    )
    found = re.search("|".join(patterns), folded)
    place = found.start() if found else 0
    if len(folded) != len(line):  # Folding made ß into ss, or the like, and so moved the match.
        place = bisect_left(range(len(line)), place, key=lambda end: len(_fold(line[:end])))
    start = max(0, min(place - _SNIPPET // 4, len(line) - _SNIPPET))
    end = start + _SNIPPET
    return f"{'…' if start else ''}{line[start:end]}{'…' if end < len(line) else ''}"


def _terms(text: str, *, with_characters: bool) -> list[str]:
    terms = []
    for unspaced, word in dict.fromkeys(_RUNS.findall(_fold(text))):
        if word:
            plural = len(word) > 3 and word[-1] == "s" != word[-2]
            terms.append((word[:-1] if plural else word)[:_LONGEST_TERM])
            continue
        # Overlapping pairs find a word of any length, with no dictionary.
        terms += map("".join, pairwise(unspaced))
        if with_characters or len(unspaced) == 1:
            terms += unspaced
    return list(dict.fromkeys(terms))


def _fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare)


_FILLERS = frozenset(required_terms(_FILLER_WORDS))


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
