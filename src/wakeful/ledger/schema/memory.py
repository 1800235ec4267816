"""The tables of memories, notebooks, records and the search index."""

from typing import Any

from sqlalchemy import (
    ARRAY,
    Column,
    Connection,
    Index,
    Table,
    Text,
    UniqueConstraint,
    event,
)

from wakeful.ledger.columns import AnyText, Moment, Sequence
from wakeful.ledger.schema.base import gone_with, metadata

memories = Table(
    "memories",
    metadata,
    Column("seq", Sequence, primary_key=True),
    Column("id", AnyText, nullable=False, unique=True),
    Column("profile", AnyText, nullable=False),
    Column("fingerprint", Text, nullable=False),
    Column("task_id", Text),
    Column("created_at", Moment, nullable=False),
    Column("updated_at", Moment, nullable=False),
    Column("text", AnyText, nullable=False),
    UniqueConstraint("profile", "fingerprint"),
    Index(None, "profile", "seq"),
)

notebooks = Table(
    "notebooks",
    metadata,
    Column("task_id", Text, gone_with("tasks.id"), primary_key=True),
    Column("text", AnyText, nullable=False),
)

records = Table(
    "records",
    metadata,
    Column("seq", Sequence, primary_key=True),
    Column("id", AnyText, nullable=False, unique=True),
    Column("created_at", Moment, nullable=False),
    Column("tags", AnyText, nullable=False),
    Column("audio", Text),
    Column("error_code", Text),
    Column("error_message", AnyText),
    Column("text", AnyText, nullable=False),
    Column("transcript", AnyText),
)

search_terms = Table(
    "search_terms",
    metadata,
    Column("id", Sequence, primary_key=True, autoincrement=False),
    Column("terms", Text().with_variant(ARRAY(Text), "postgresql"), nullable=False),
)

TEXT_INDEX = "search_index"
"""SQLAlchemy cannot describe it, nor the tables that SQLite keeps under names that begin so."""

_TEXT_INDEX_DDL = {
    "sqlite": (
        "CREATE VIRTUAL TABLE search_index USING fts5(terms, content=search_terms,"
        " content_rowid=id, tokenize=ascii, detail=none, columnsize=0)",
        "CREATE TRIGGER search_index_add AFTER INSERT ON search_terms BEGIN"
        " INSERT INTO search_index (rowid, terms) VALUES (new.id, new.terms); END",
        "CREATE TRIGGER search_index_drop AFTER DELETE ON search_terms BEGIN"
        " INSERT INTO search_index (search_index, rowid, terms)"
        " VALUES ('delete', old.id, old.terms); END",
    ),
    # Every look-up reads the whole list of pending entries, so it is kept at its shortest.
    "postgresql": (
        "CREATE INDEX search_index ON search_terms USING gin (terms)"
        " WITH (gin_pending_list_limit = 64)",
    ),
}


@event.listens_for(search_terms, "after_create")
def create_text_index(_table: Table, connection: Connection, **_: Any) -> None:
    for statement in _TEXT_INDEX_DDL[connection.dialect.name]:
        connection.exec_driver_sql(statement)
