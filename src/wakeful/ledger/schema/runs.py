"""Runs, and the checks and events that lead to them."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Table,
    Text,
    UniqueConstraint,
    false,
)

from wakeful.ledger.columns import AnyText, Moment, Sequence, Wording
from wakeful.ledger.schema.base import gone_with, metadata, owner

runs = Table(
    "runs",
    metadata,
    Column("seq", Sequence, primary_key=True),
    Column("id", AnyText, nullable=False, unique=True),
    Column("task_id", Text, gone_with("tasks.id")),
    Column("about", Text),
    Column("goal_id", Text),
    Column("lock", AnyText),
    Column("worktree", AnyText),
    Column("slot", Moment),  # Null for an event or a run by hand, which the key leaves alone.
    Column("by_hand", Boolean, nullable=False),
    Column("delivers", Boolean, nullable=False),
    Column("notifies", Boolean, nullable=False),
    Column("digests", JSON, nullable=False),
    Column("cause", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("runtime", Text, nullable=False),
    Column("scheduled_at", Moment, nullable=False),
    Column("count", BigInteger, nullable=False),
    Column("through", Moment),
    Column("covers_from", Moment),
    Column("retry_of", Text),
    Column("ready_at", Moment),
    Column("offline_since", Moment),
    Column("started_at", Moment),
    Column("finished_at", Moment),
    Column("session_id", Text),
    Column("model", AnyText),
    Column("host", AnyText),
    Column("input_tokens", BigInteger),
    Column("output_tokens", BigInteger),
    Column("cost_usd", Double),
    Column("result_status", Text),
    Column("error_code", Text),
    Column("error_message", AnyText),
    Column("result_summary", AnyText),
    Column("message", AnyText),
    Column("output", AnyText),
    Column("acted", Boolean, nullable=False, server_default=false()),
    Column("holds_followers", Boolean, nullable=False, server_default=false()),
    Column("spoke", Boolean),
    Column("connections", JSON),  # Null for a run from before they were recorded.
    Column("chosen_hosts", JSON(none_as_null=True)),
    Column("error_wording", Wording),
    UniqueConstraint("task_id", "slot"),
    Index(None, "task_id", "seq"),
    Index(None, "task_id", "status", "seq"),
    Index(None, "task_id", "spoke", "seq"),
    Index(None, "session_id", "status", "seq"),
    Index(None, "lock", "status", "seq"),
    Index(None, "status", "seq"),
)

checks = Table(
    "checks",
    metadata,
    owner("task_id", "tasks.id", key=True),
    Column("first", Moment, primary_key=True),
    Column("through", Moment, nullable=False),
    Column("count", BigInteger, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("code", Text, nullable=False),
    Column("message", AnyText, nullable=False),
)

events = Table(
    "events",
    metadata,
    Column("seq", Sequence, primary_key=True),
    owner("task_id", "tasks.id"),
    Column("run_id", Text, index=True),
    Column("cause", Text, nullable=False),
    Column("key", AnyText),
    Column("wakes", Boolean, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("evidence", Text, nullable=False),
    # How many runs have failed with it. Null once it is told or dismissed, and so not owed.
    Column("failures", BigInteger),
    UniqueConstraint("task_id", "key"),
    Index(None, "task_id", "failures"),
    Index(None, "task_id", "run_id", "seq"),
)

file_baselines = Table(
    "file_baselines",
    metadata,
    owner("task_id", "tasks.id", key=True),
    Column("baseline", Text, nullable=False),
)
