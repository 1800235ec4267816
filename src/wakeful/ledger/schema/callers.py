"""Outside callers: their tokens, changes and requests."""

from sqlalchemy import (
    Column,
    Table,
    Text,
)

from wakeful.ledger.columns import AnyText, Moment, Sequence
from wakeful.ledger.schema.base import metadata

tokens = Table(
    "tokens",
    metadata,
    Column("seq", Sequence, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("fingerprint", Text, nullable=False, unique=True),
    Column("body", Text, nullable=False),
)

changes = Table(
    "changes",
    metadata,
    Column("seq", Sequence, primary_key=True),
    Column("at", Moment, nullable=False),
    Column("actor", AnyText, nullable=False),
    Column("operation", Text, nullable=False),
    Column("subject", AnyText, index=True),
)

requests = Table(
    "requests",
    metadata,
    Column("key", AnyText, primary_key=True),
    Column("digest", Text, nullable=False),
    Column("at", Moment, nullable=False, index=True),
    Column("reply", Text),
)
