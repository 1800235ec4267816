"""Things, and the reviews."""

import sqlalchemy as sa
from alembic import op

from wakeful.ledger.columns import Sequence, gone_with

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "things",
        sa.Column("seq", Sequence, primary_key=True),
        sa.Column("id", sa.Text(), nullable=False, unique=True),
        sa.Column("profile", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("news_at", sa.BigInteger(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.UniqueConstraint("profile", "key"),
    )
    targets = ("session", "record", "run")
    op.create_table(
        "thing_links",
        sa.Column("seq", Sequence, primary_key=True),
        sa.Column("thing_id", sa.Text(), gone_with("things.id"), nullable=False),
        *(sa.Column(f"{kind}_id", sa.Text(), gone_with(f"{kind}s.id")) for kind in targets),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("note", sa.Text(), nullable=False),
        *(sa.UniqueConstraint(f"{it}_id", "thing_id") for it in targets),
    )
    op.create_index("thing_links_by_thing_id_seq", "thing_links", ["thing_id", "seq"])
    op.create_table(
        "reviews",
        sa.Column("profile", sa.Text(), primary_key=True),
        sa.Column("kind", sa.Text(), primary_key=True),
        sa.Column("task_id", sa.Text(), gone_with("tasks.id"), nullable=False, unique=True),
    )
    op.create_table(
        "review_marks",
        sa.Column("task_id", sa.Text(), gone_with("tasks.id"), primary_key=True),
        sa.Column("subject", sa.Text(), primary_key=True),
        sa.Column("through", sa.BigInteger(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
    )
    op.create_table(
        "review_changes",
        sa.Column("seq", Sequence, primary_key=True),
        sa.Column("id", sa.Text(), nullable=False, unique=True),
        sa.Column("task_id", sa.Text(), gone_with("tasks.id"), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("body", sa.JSON(), nullable=False),
    )
    op.create_index("review_changes_by_run_id", "review_changes", ["run_id"])
    op.create_index("review_changes_by_task_id_seq", "review_changes", ["task_id", "seq"])
    op.create_table(
        "outsider_runs",
        sa.Column("run_id", sa.Text(), gone_with("runs.id"), primary_key=True),
    )
    op.create_index("sessions_by_profile_updated_at", "sessions", ["profile", "updated_at"])
