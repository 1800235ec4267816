"""The tables of Things, and of the reviews."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    Index,
    Table,
    Text,
    UniqueConstraint,
)

from wakeful.ledger.columns import AnyText, Moment, Sequence
from wakeful.ledger.schema.base import gone_with, metadata
from wakeful.ledger.schema.sessions import sessions

things = Table(
    "things",
    metadata,
    Column("seq", Sequence, primary_key=True),
    Column("id", AnyText, nullable=False, unique=True),
    Column("profile", AnyText, nullable=False),
    Column("key", AnyText, nullable=False),
    Column("name", AnyText, nullable=False),
    Column("created_at", Moment, nullable=False),
    Column("news_at", Moment, nullable=False),
    Column("summary", AnyText, nullable=False),
    UniqueConstraint("profile", "key"),
)

# One of the three targets is set. Each has its own key, so that no link outlives what it quotes.
thing_links = Table(
    "thing_links",
    metadata,
    Column("seq", Sequence, primary_key=True),
    Column("thing_id", Text, gone_with("things.id"), nullable=False),
    Column("session_id", AnyText, gone_with("sessions.id")),
    Column("record_id", AnyText, gone_with("records.id")),
    Column("run_id", AnyText, gone_with("runs.id")),
    Column("at", Moment, nullable=False),
    Column("note", AnyText, nullable=False),
    UniqueConstraint("session_id", "thing_id"),
    UniqueConstraint("record_id", "thing_id"),
    UniqueConstraint("run_id", "thing_id"),
    Index(None, "thing_id", "seq"),
)

reviews = Table(
    "reviews",
    metadata,
    Column("profile", AnyText, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("task_id", Text, gone_with("tasks.id"), nullable=False, unique=True),
)

review_marks = Table(
    "review_marks",
    metadata,
    Column("task_id", Text, gone_with("tasks.id"), primary_key=True),
    Column("subject", Text, primary_key=True),
    Column("through", BigInteger, nullable=False),
    Column("at", Moment, nullable=False),
)

review_changes = Table(
    "review_changes",
    metadata,
    Column("seq", Sequence, primary_key=True),
    Column("id", AnyText, nullable=False, unique=True),
    Column("task_id", Text, gone_with("tasks.id"), nullable=False),
    Column("run_id", AnyText, nullable=False, index=True),  # It outlives the run.
    Column("body", JSON, nullable=False),
    Index(None, "task_id", "seq"),
)

# A task's mark goes when its owner rewords it, but what was said under the mark stays.
outsider_runs = Table(
    "outsider_runs",
    metadata,
    Column("run_id", Text, gone_with("runs.id"), primary_key=True),
)

Index(None, sessions.c.profile, sessions.c.updated_at)
