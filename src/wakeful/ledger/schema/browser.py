"""The tables of browsers' sign-ins, and of what the owner has yet to see."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Index, Table, Text

from wakeful.ledger.columns import Moment
from wakeful.ledger.schema.base import gone_with, metadata

sign_ins = Table(
    "sign_ins",
    metadata,
    Column("fingerprint", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("holder", Text, nullable=False),
    Column("expires_at", Moment, nullable=False, index=True),
)

news = Table(
    "news",
    metadata,
    Column("task_id", Text, gone_with("tasks.id"), primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("run_id", Text, gone_with("runs.id"), nullable=False, index=True),
    Column("at", Moment, nullable=False),
    Column("unseen", BigInteger, nullable=False),
    Column("is_new", Boolean, nullable=False),  # Whether any is unseen, for the index to sort by.
    Index(None, "kind", "is_new", "at", "task_id"),
)

refusals = Table(
    "refusals",
    metadata,
    Column("owner_id", Text, primary_key=True),  # The task's id, or else the session's.
    Column("kind", Text, primary_key=True),
    Column("task_id", Text, gone_with("tasks.id"), index=True),
    Column("session_id", Text, gone_with("sessions.id"), index=True),
    Column("run_id", Text, gone_with("runs.id"), index=True),
    Column("at", Moment, nullable=False),
    Column("is_open", Boolean, nullable=False),  # Whether it has any hosts, for the index.
    Column("hosts", JSON, nullable=False),
    Column("dismissed", JSON, nullable=False),
    Index(None, "is_open", "at"),
)
