"""Tasks, their history, and the pauses and uptime that explain their slots."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    Index,
    Table,
    Text,
)

from wakeful.ledger.columns import AnyText, Moment, Sequence, Wording
from wakeful.ledger.schema.base import metadata, owner, where_set

tasks = Table(
    "tasks",
    metadata,
    Column("seq", Sequence, primary_key=True),
    Column("id", AnyText, nullable=False, unique=True),
    Column("name", AnyText, nullable=False, index=True),
    Column("lane", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("reason", AnyText),
    Column("created_at", Moment, nullable=False),
    Column("updated_at", Moment, nullable=False),
    Column("anchor", Moment, nullable=False),
    Column("next_slot", Moment),
    Column("last_slot", Moment),
    Column("due_at", Moment, index=True),
    Column("executions", BigInteger, nullable=False),
    Column("check_slot", Moment, index=True),
    Column("recheck_at", Moment),
    Column("events_at", Moment),
    Column("after_task", Text, index=True),
    Column("on_file", AnyText, index=True),
    Column("webhook_secret", Text),
    Column("agent_id", Text, nullable=False),
    Column("session_id", Text, index=True),
    Column("made_by", AnyText),
    Column("depth", BigInteger, nullable=False),
    Column("profile", Text, nullable=False),
    Column("workspace", AnyText, nullable=False),
    Column("last_said", Text),
    Column("approved", JSON),
    Column("lasting_faults", BigInteger, nullable=False),
    Column("passing_faults", BigInteger, nullable=False),
    Column("backoff_since", Moment),
    Column("backoff_until", Moment),
    Column("failing_since", Moment),  # Of its checks, while it is enabled.
    Column("record_id", Text),
    Column("channels", AnyText, nullable=False),
    Column("state", Text),
    Column("spec", Text, nullable=False),
    Column("search", AnyText, nullable=False),
    Column("reason_wording", Wording),
    Index(None, "lane", "due_at"),
    Index(None, "workspace", "seq"),
    *map(where_set, ("record_id", "failing_since", "events_at")),
    Index(None, "status", "seq"),
)

task_tags = Table(
    "task_tags",
    metadata,
    owner("task_id", "tasks.id", key=True),
    Column("tag", AnyText, primary_key=True, index=True),
)

task_changes = Table(
    "task_changes",
    metadata,
    Column("seq", Sequence, primary_key=True),
    owner("task_id", "tasks.id"),
    Column("at", Moment, nullable=False),
    Column("status", Text, nullable=False),
    Column("reason", AnyText),
    Column("schedule", Text, nullable=False),
    Index(None, "task_id", "at"),
)

pauses = Table(
    "pauses",
    metadata,
    Column("seq", Sequence, primary_key=True),
    Column("tag", AnyText),
    Column("since", Moment, nullable=False),
    Column("until", Moment, index=True),
)

uptime = Table(
    "uptime",
    metadata,
    Column("since", Moment, primary_key=True, autoincrement=False),
    Column("seen_at", Moment, nullable=False),
)
