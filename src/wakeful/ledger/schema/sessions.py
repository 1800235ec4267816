"""Agents, and what is said to them: sessions, goals and comments."""

from sqlalchemy import (
    Boolean,
    Column,
    ForeignKey,
    Index,
    Table,
    Text,
)

from wakeful.ledger.columns import AnyText, Moment, Sequence
from wakeful.ledger.schema.base import gone_with, metadata, owner

agents = Table(
    "agents",
    metadata,
    Column("seq", Sequence, primary_key=True),
    Column("id", AnyText, nullable=False, unique=True),
    Column("archived", Boolean, nullable=False),
    Column("body", Text, nullable=False),
)

sessions = Table(
    "sessions",
    metadata,
    Column("seq", Sequence, primary_key=True),
    Column("id", AnyText, nullable=False, unique=True),
    Column("agent_id", Text, nullable=False),
    Column("task_id", Text, gone_with("tasks.id"), index=True),
    Column("opened_by", Text),
    Column("profile", Text, nullable=False, index=True),
    Column("created_at", Moment, nullable=False),
    Column("updated_at", Moment, nullable=False),
    Column("archived_at", Moment),
    Column("title", AnyText, nullable=False),
    Column("spec", Text, nullable=False),
    Column("history", AnyText),
    Column("drafting", Text),
    Index(None, "agent_id", "seq"),
)

entries = Table(
    "entries",
    metadata,
    Column("seq", Sequence, primary_key=True),
    Column("run_id", Text, ForeignKey("runs.id", ondelete="SET NULL")),
    Column("session_id", Text),
    Column("at", Moment, nullable=False),
    Column("role", Text, nullable=False),
    Column("text", AnyText, nullable=False),
    Index(None, "run_id", "seq"),
    Index(None, "session_id", "seq"),
    sqlite_autoincrement=True,  # A number used twice would hide an entry from `logs --follow`.
)

goals = Table(
    "goals",
    metadata,
    Column("seq", Sequence, primary_key=True),
    Column("id", AnyText, nullable=False, unique=True),
    owner("session_id", "sessions.id"),
    Column("open_in", Text, unique=True),  # Its session while it is open: one to a session.
    Column("status", Text, nullable=False),
    Column("body", Text, nullable=False),
    Index(None, "session_id"),
)

comments = Table(
    "comments",
    metadata,
    Column("seq", Sequence, primary_key=True),
    Column("id", AnyText, nullable=False, unique=True),
    owner("task_id", "tasks.id"),
    Column("author", Text, nullable=False),
    Column("reply_to", Text),
    Column("session_id", Text),
    Column("run_id", Text),
    Column("created_at", Moment, nullable=False),
    Column("body", AnyText, nullable=False),
    Index(None, "task_id", "seq"),
)
