"""The outbox, and the streaks that keep an alert from being repeated."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Index,
    Table,
    Text,
)

from wakeful.ledger.columns import AnyText, Moment, Sequence, Wording
from wakeful.ledger.schema.base import gone_with, metadata

deliveries = Table(
    "deliveries",
    metadata,
    Column("seq", Sequence, primary_key=True),
    Column("id", AnyText, nullable=False, unique=True),
    Column("task_id", Text, gone_with("tasks.id"), index=True),
    Column("run_id", AnyText, index=True),
    Column("channel", AnyText, nullable=False),
    Column("kind", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("bad_news", Boolean, nullable=False),
    Column("edited", Boolean, nullable=False),
    Column("created_at", Moment, nullable=False),
    Column("updated_at", Moment, nullable=False),
    Column("due_at", Moment),
    Column("trying_since", Moment),
    Column("attempts", BigInteger, nullable=False),
    Column("parts", BigInteger),
    Column("parts_sent", BigInteger, nullable=False),
    Column("reason_code", Text),
    Column("reason_message", AnyText),
    Column("title", AnyText, nullable=False),
    Column("text", AnyText, nullable=False),
    Column("parts_digest", Text),
    Column("reason_wording", Wording),
    Index(None, "status", "channel", "due_at"),
    Index(None, "status", "seq"),
)

streaks = Table(
    "streaks",
    metadata,
    Column("subject", AnyText, primary_key=True),
    Column("code", Text, primary_key=True),
    Column("task_id", Text, gone_with("tasks.id"), index=True),
)
