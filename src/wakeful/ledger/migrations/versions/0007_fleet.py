"""What the hosts of a fleet know of each other."""

import sqlalchemy as sa
from alembic import op

from wakeful.ledger.columns import Sequence, gone_with

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "hosts",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("worker", sa.BigInteger()),
        sa.Column("draining", sa.Boolean(), nullable=False),
        sa.Column("lost", sa.Boolean(), nullable=False),
        sa.Column("seen_at", sa.BigInteger(), nullable=False),
        sa.Column("sealed_key", sa.LargeBinary()),
        sa.Column("card", sa.Text(), nullable=False),
    )
    op.create_table(
        "needs",
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column("asked_at", sa.BigInteger(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
    )
    op.create_index("needs_by_asked_at", "needs", ["asked_at"])
    op.create_table(
        "offers",
        sa.Column("need", sa.Text(), gone_with("needs.key"), primary_key=True),
        sa.Column("host", sa.Text(), gone_with("hosts.name"), primary_key=True),
        sa.Column("lack", sa.Text()),
    )
    op.create_table(
        "keepers",
        sa.Column("task_id", sa.Text(), gone_with("tasks.id"), primary_key=True),
        sa.Column("host", sa.Text(), nullable=False),
    )
    op.create_index("keepers_by_host", "keepers", ["host"])
    op.create_table(
        "halts",
        sa.Column("run_id", sa.Text(), gone_with("runs.id"), primary_key=True),
        sa.Column("code", sa.Text(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
    )
    op.create_table(
        "write_spans",
        sa.Column("seq", Sequence, primary_key=True),
        sa.Column("run_id", sa.Text(), gone_with("runs.id"), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("folders", sa.JSON(), nullable=False),
        sa.Column("since", sa.BigInteger(), nullable=False),
    )
    op.create_index("write_spans_by_run_id", "write_spans", ["run_id"])
    op.create_table(
        "errands",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("request", sa.Text()),
        sa.Column("reply", sa.Text()),
    )
    op.create_table(
        "shared_files",
        sa.Column("path", sa.Text(), primary_key=True),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("executable", sa.Boolean(), nullable=False),
        sa.Column("sealed", sa.LargeBinary()),
    )
    op.create_index("shared_files_by_version", "shared_files", ["version"])
    op.create_table(
        "watch_baselines",
        sa.Column("task_id", sa.Text(), gone_with("tasks.id"), primary_key=True),
        sa.Column("folder", sa.Text(), primary_key=True),
        sa.Column("digest", sa.Text(), primary_key=True),
        sa.Column("state", sa.Text(), nullable=False),
    )
