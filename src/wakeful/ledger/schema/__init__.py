"""The tables. A change here needs a migration; a test compares the two."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    text,
)

from wakeful.ledger.columns import AnyText, Moment, Sequence

REVISION = "0009"

metadata = MetaData(
    naming_convention={
        "pk": "%(table_name)s_pk",
        "ix": "%(table_name)s_by_%(column_0_N_name)s",
        "uq": "%(table_name)s_one_%(column_0_N_name)s",
        "fk": "%(table_name)s_%(column_0_name)s_fk",
    }
)


def _owner(name: str, column: str, *, key: bool = False) -> Column[str]:
    return Column(
        name, Text, ForeignKey(column, ondelete="CASCADE"), nullable=False, primary_key=key
    )


def _where_set(column: str) -> Index:
    """Few rows have a value, and the others pay nothing for the index."""
    is_set = text(f"{column} IS NOT NULL")
    return Index(None, column, sqlite_where=is_set, postgresql_where=is_set)


# Long text comes last in each table, so that SQLite reads the other columns without it.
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
    Index(None, "lane", "due_at"),
    Index(None, "workspace", "seq"),
    *map(_where_set, ("record_id", "failing_since", "events_at")),
    Index(None, "status", "seq"),
)

task_tags = Table(
    "task_tags",
    metadata,
    _owner("task_id", "tasks.id", key=True),
    Column("tag", AnyText, primary_key=True, index=True),
)

task_changes = Table(
    "task_changes",
    metadata,
    Column("seq", Sequence, primary_key=True),
    _owner("task_id", "tasks.id"),
    Column("at", Moment, nullable=False),
    Column("status", Text, nullable=False),
    Column("reason", AnyText),
    Column("schedule", Text, nullable=False),
    Index(None, "task_id", "at"),
)

runs = Table(
    "runs",
    metadata,
    Column("seq", Sequence, primary_key=True),
    Column("id", AnyText, nullable=False, unique=True),
    Column("task_id", Text, ForeignKey("tasks.id", ondelete="CASCADE")),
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
    UniqueConstraint("task_id", "slot"),
    Index(None, "task_id", "seq"),
    Index(None, "task_id", "status", "seq"),
    Index(None, "session_id", "status", "seq"),
    Index(None, "lock", "status", "seq"),
    Index(None, "status", "seq"),
)

checks = Table(
    "checks",
    metadata,
    _owner("task_id", "tasks.id", key=True),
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
    _owner("task_id", "tasks.id"),
    Column("run_id", Text, index=True),
    Column("cause", Text, nullable=False),
    Column("key", AnyText),
    Column("wakes", Boolean, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("evidence", Text, nullable=False),
    UniqueConstraint("task_id", "key"),
    Index(None, "task_id", "run_id", "seq"),
)

file_baselines = Table(
    "file_baselines",
    metadata,
    _owner("task_id", "tasks.id", key=True),
    Column("baseline", Text, nullable=False),
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("seq", Sequence, primary_key=True),
    Column("id", AnyText, nullable=False, unique=True),
    Column("task_id", Text, ForeignKey("tasks.id", ondelete="CASCADE"), index=True),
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
    Index(None, "status", "channel", "due_at"),
    Index(None, "status", "seq"),
)

streaks = Table(
    "streaks",
    metadata,
    Column("subject", AnyText, primary_key=True),
    Column("code", Text, primary_key=True),
    Column("task_id", Text, ForeignKey("tasks.id", ondelete="CASCADE"), index=True),
)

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
    Column("task_id", Text, ForeignKey("tasks.id", ondelete="CASCADE"), index=True),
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
    _owner("session_id", "sessions.id"),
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
    _owner("task_id", "tasks.id"),
    Column("author", Text, nullable=False),
    Column("reply_to", Text),
    Column("session_id", Text),
    Column("run_id", Text),
    Column("created_at", Moment, nullable=False),
    Column("body", AnyText, nullable=False),
    Index(None, "task_id", "seq"),
)

SUMMED = ("input_tokens", "output_tokens", "cost_usd", "unpriced_tokens")
spending = Table(
    "spending",
    metadata,
    Column("day", Text, primary_key=True),
    Column("spender", Text, primary_key=True),
    Column("model", AnyText, primary_key=True),
    Column("name", AnyText, nullable=False),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("cost_usd", Double, nullable=False),
    Column("unpriced_tokens", BigInteger, nullable=False),
    # Each holds all that one of the sums of `usage` needs, in its order.
    Index("spending_by_day", "day", "model", *SUMMED),
    Index("spending_by_spender", "spender", "day", *SUMMED),
)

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
