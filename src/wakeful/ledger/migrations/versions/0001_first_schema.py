"""The first schema."""

import sqlalchemy as sa
from alembic import op

from wakeful.ledger.columns import Sequence, gone_with

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "agents",
        sa.Column("seq", Sequence, primary_key=True),
        sa.Column("id", sa.Text(), nullable=False, unique=True),
        sa.Column("archived", sa.Boolean(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
    )
    op.create_table(
        "changes",
        sa.Column("seq", Sequence, primary_key=True),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("operation", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text()),
    )
    op.create_index("changes_by_subject", "changes", ["subject"])
    op.create_table(
        "pauses",
        sa.Column("seq", Sequence, primary_key=True),
        sa.Column("tag", sa.Text()),
        sa.Column("since", sa.BigInteger(), nullable=False),
        sa.Column("until", sa.BigInteger()),
    )
    op.create_index("pauses_by_until", "pauses", ["until"])
    op.create_table(
        "requests",
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("reply", sa.Text()),
    )
    op.create_index("requests_by_at", "requests", ["at"])
    op.create_table(
        "spending",
        sa.Column("day", sa.Text(), primary_key=True),
        sa.Column("spender", sa.Text(), primary_key=True),
        sa.Column("model", sa.Text(), primary_key=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("input_tokens", sa.BigInteger(), nullable=False),
        sa.Column("output_tokens", sa.BigInteger(), nullable=False),
        sa.Column("cost_usd", sa.Double(), nullable=False),
        sa.Column("unpriced_tokens", sa.BigInteger(), nullable=False),
    )
    op.create_table(
        "tasks",
        sa.Column("seq", Sequence, primary_key=True),
        sa.Column("id", sa.Text(), nullable=False, unique=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("lane", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("updated_at", sa.BigInteger(), nullable=False),
        sa.Column("anchor", sa.BigInteger(), nullable=False),
        sa.Column("next_slot", sa.BigInteger()),
        sa.Column("last_slot", sa.BigInteger()),
        sa.Column("due_at", sa.BigInteger()),
        sa.Column("executions", sa.BigInteger(), nullable=False),
        sa.Column("check_slot", sa.BigInteger()),
        sa.Column("recheck_at", sa.BigInteger()),
        sa.Column("events_at", sa.BigInteger()),
        sa.Column("after_task", sa.Text()),
        sa.Column("on_file", sa.Text()),
        sa.Column("webhook_secret", sa.Text()),
        sa.Column("agent_id", sa.Text(), nullable=False),
        sa.Column("session_id", sa.Text()),
        sa.Column("made_by", sa.Text()),
        sa.Column("depth", sa.BigInteger(), nullable=False),
        sa.Column("profile", sa.Text(), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("last_said", sa.Text()),
        sa.Column("approved", sa.JSON()),
        sa.Column("lasting_faults", sa.BigInteger(), nullable=False),
        sa.Column("passing_faults", sa.BigInteger(), nullable=False),
        sa.Column("backoff_since", sa.BigInteger()),
        sa.Column("backoff_until", sa.BigInteger()),
        sa.Column("channels", sa.Text(), nullable=False),
        sa.Column("state", sa.Text()),
        sa.Column("spec", sa.Text(), nullable=False),
        sa.Column("search", sa.Text(), nullable=False),
    )
    op.create_index("tasks_by_after_task", "tasks", ["after_task"])
    op.create_index("tasks_by_check_slot", "tasks", ["check_slot"])
    op.create_index("tasks_by_due_at", "tasks", ["due_at"])
    op.create_index("tasks_by_lane_due_at", "tasks", ["lane", "due_at"])
    op.create_index("tasks_by_name", "tasks", ["name"])
    op.create_index("tasks_by_on_file", "tasks", ["on_file"])
    op.create_index("tasks_by_status_seq", "tasks", ["status", "seq"])
    op.create_table(
        "tokens",
        sa.Column("seq", Sequence, primary_key=True),
        sa.Column("id", sa.Text(), nullable=False, unique=True),
        sa.Column("fingerprint", sa.Text(), nullable=False, unique=True),
        sa.Column("body", sa.Text(), nullable=False),
    )
    op.create_table(
        "uptime",
        sa.Column("since", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("seen_at", sa.BigInteger(), nullable=False),
    )
    op.create_table(
        "checks",
        sa.Column("task_id", sa.Text(), gone_with("tasks.id"), primary_key=True),
        sa.Column("first", sa.BigInteger(), primary_key=True),
        sa.Column("through", sa.BigInteger(), nullable=False),
        sa.Column("count", sa.BigInteger(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("code", sa.Text(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
    )
    op.create_table(
        "comments",
        sa.Column("seq", Sequence, primary_key=True),
        sa.Column("id", sa.Text(), nullable=False, unique=True),
        sa.Column("task_id", sa.Text(), gone_with("tasks.id"), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("reply_to", sa.Text()),
        sa.Column("session_id", sa.Text()),
        sa.Column("run_id", sa.Text()),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
    )
    op.create_index("comments_by_task_id_seq", "comments", ["task_id", "seq"])
    op.create_table(
        "deliveries",
        sa.Column("seq", Sequence, primary_key=True),
        sa.Column("id", sa.Text(), nullable=False, unique=True),
        sa.Column("task_id", sa.Text(), gone_with("tasks.id")),
        sa.Column("run_id", sa.Text()),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("bad_news", sa.Boolean(), nullable=False),
        sa.Column("edited", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("updated_at", sa.BigInteger(), nullable=False),
        sa.Column("due_at", sa.BigInteger()),
        sa.Column("trying_since", sa.BigInteger()),
        sa.Column("attempts", sa.BigInteger(), nullable=False),
        sa.Column("parts", sa.BigInteger()),
        sa.Column("parts_sent", sa.BigInteger(), nullable=False),
        sa.Column("reason_code", sa.Text()),
        sa.Column("reason_message", sa.Text()),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
    )
    op.create_index("deliveries_by_run_id", "deliveries", ["run_id"])
    op.create_index(
        "deliveries_by_status_channel_due_at", "deliveries", ["status", "channel", "due_at"]
    )
    op.create_index("deliveries_by_status_seq", "deliveries", ["status", "seq"])
    op.create_index("deliveries_by_task_id", "deliveries", ["task_id"])
    op.create_table(
        "events",
        sa.Column("seq", Sequence, primary_key=True),
        sa.Column("task_id", sa.Text(), gone_with("tasks.id"), nullable=False),
        sa.Column("run_id", sa.Text()),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("key", sa.Text()),
        sa.Column("wakes", sa.Boolean(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("evidence", sa.Text(), nullable=False),
        sa.UniqueConstraint("task_id", "key"),
    )
    op.create_index("events_by_run_id", "events", ["run_id"])
    op.create_index("events_by_task_id_run_id_seq", "events", ["task_id", "run_id", "seq"])
    op.create_table(
        "file_baselines",
        sa.Column("task_id", sa.Text(), gone_with("tasks.id"), primary_key=True),
        sa.Column("baseline", sa.Text(), nullable=False),
    )
    op.create_table(
        "runs",
        sa.Column("seq", Sequence, primary_key=True),
        sa.Column("id", sa.Text(), nullable=False, unique=True),
        sa.Column("task_id", sa.Text(), gone_with("tasks.id")),
        sa.Column("about", sa.Text()),
        sa.Column("goal_id", sa.Text()),
        sa.Column("lock", sa.Text()),
        sa.Column("worktree", sa.Text()),
        sa.Column("slot", sa.BigInteger()),
        sa.Column("by_hand", sa.Boolean(), nullable=False),
        sa.Column("delivers", sa.Boolean(), nullable=False),
        sa.Column("notifies", sa.Boolean(), nullable=False),
        sa.Column("digests", sa.JSON(), nullable=False),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("runtime", sa.Text(), nullable=False),
        sa.Column("scheduled_at", sa.BigInteger(), nullable=False),
        sa.Column("count", sa.BigInteger(), nullable=False),
        sa.Column("through", sa.BigInteger()),
        sa.Column("covers_from", sa.BigInteger()),
        sa.Column("retry_of", sa.Text()),
        sa.Column("ready_at", sa.BigInteger()),
        sa.Column("offline_since", sa.BigInteger()),
        sa.Column("started_at", sa.BigInteger()),
        sa.Column("finished_at", sa.BigInteger()),
        sa.Column("session_id", sa.Text()),
        sa.Column("model", sa.Text()),
        sa.Column("host", sa.Text()),
        sa.Column("input_tokens", sa.BigInteger()),
        sa.Column("output_tokens", sa.BigInteger()),
        sa.Column("cost_usd", sa.Double()),
        sa.Column("result_status", sa.Text()),
        sa.Column("error_code", sa.Text()),
        sa.Column("error_message", sa.Text()),
        sa.Column("result_summary", sa.Text()),
        sa.Column("message", sa.Text()),
        sa.Column("output", sa.Text()),
        sa.UniqueConstraint("task_id", "slot"),
    )
    op.create_index("runs_by_lock_status_seq", "runs", ["lock", "status", "seq"])
    op.create_index("runs_by_session_id_status_seq", "runs", ["session_id", "status", "seq"])
    op.create_index("runs_by_status_seq", "runs", ["status", "seq"])
    op.create_index("runs_by_task_id_seq", "runs", ["task_id", "seq"])
    op.create_index("runs_by_task_id_status_seq", "runs", ["task_id", "status", "seq"])
    op.create_table(
        "sessions",
        sa.Column("seq", Sequence, primary_key=True),
        sa.Column("id", sa.Text(), nullable=False, unique=True),
        sa.Column("agent_id", sa.Text(), nullable=False),
        sa.Column("task_id", sa.Text(), gone_with("tasks.id")),
        sa.Column("opened_by", sa.Text()),
        sa.Column("profile", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("updated_at", sa.BigInteger(), nullable=False),
        sa.Column("archived_at", sa.BigInteger()),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column("spec", sa.Text(), nullable=False),
        sa.Column("history", sa.Text()),
    )
    op.create_index("sessions_by_agent_id_seq", "sessions", ["agent_id", "seq"])
    op.create_index("sessions_by_profile", "sessions", ["profile"])
    op.create_index("sessions_by_task_id", "sessions", ["task_id"])
    op.create_table(
        "streaks",
        sa.Column("subject", sa.Text(), primary_key=True),
        sa.Column("code", sa.Text(), primary_key=True),
        sa.Column("task_id", sa.Text(), gone_with("tasks.id")),
    )
    op.create_index("streaks_by_task_id", "streaks", ["task_id"])
    op.create_table(
        "task_changes",
        sa.Column("seq", Sequence, primary_key=True),
        sa.Column("task_id", sa.Text(), gone_with("tasks.id"), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("schedule", sa.Text(), nullable=False),
    )
    op.create_index("task_changes_by_task_id_at", "task_changes", ["task_id", "at"])
    op.create_table(
        "task_tags",
        sa.Column("task_id", sa.Text(), gone_with("tasks.id"), primary_key=True),
        sa.Column("tag", sa.Text(), primary_key=True),
    )
    op.create_index("task_tags_by_tag", "task_tags", ["tag"])
    op.create_table(
        "entries",
        sa.Column("seq", Sequence, primary_key=True),
        sa.Column("run_id", sa.Text(), sa.ForeignKey("runs.id", ondelete="SET NULL")),
        sa.Column("session_id", sa.Text()),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("entries_by_run_id_seq", "entries", ["run_id", "seq"])
    op.create_index("entries_by_session_id_seq", "entries", ["session_id", "seq"])
    op.create_table(
        "goals",
        sa.Column("seq", Sequence, primary_key=True),
        sa.Column("id", sa.Text(), nullable=False, unique=True),
        sa.Column("session_id", sa.Text(), gone_with("sessions.id"), nullable=False),
        sa.Column("open_in", sa.Text(), unique=True),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
    )
    op.create_index("goals_by_session_id", "goals", ["session_id"])
