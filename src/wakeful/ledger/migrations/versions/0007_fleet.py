"""What the hosts of a fleet know of each other."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def _belongs(table: str, column: str, owner: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(
        [column], [owner], name=f"{table}_{column}_fk", ondelete="CASCADE"
    )


def upgrade() -> None:
    op.create_table(
        "hosts",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("worker", sa.BigInteger()),
        sa.Column("draining", sa.Boolean(), nullable=False),
        sa.Column("lost", sa.Boolean(), nullable=False),
        sa.Column("seen_at", sa.BigInteger(), nullable=False),
        sa.Column("sealed_key", sa.LargeBinary()),
        sa.Column("card", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="hosts_pk"),
    )
    op.create_table(
        "needs",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("asked_at", sa.BigInteger(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("key", name="needs_pk"),
    )
    op.create_index("needs_by_asked_at", "needs", ["asked_at"])
    op.create_table(
        "offers",
        sa.Column("need", sa.Text(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("lack", sa.Text()),
        sa.PrimaryKeyConstraint("need", "host", name="offers_pk"),
        _belongs("offers", "need", "needs.key"),
        _belongs("offers", "host", "hosts.name"),
    )
    op.create_table(
        "keepers",
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("task_id", name="keepers_pk"),
        _belongs("keepers", "task_id", "tasks.id"),
    )
    op.create_index("keepers_by_host", "keepers", ["host"])
    op.create_table(
        "halts",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("code", sa.Text(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", name="halts_pk"),
        _belongs("halts", "run_id", "runs.id"),
    )
    op.create_table(
        "write_spans",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("folders", sa.JSON(), nullable=False),
        sa.Column("since", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("seq", name="write_spans_pk"),
        _belongs("write_spans", "run_id", "runs.id"),
    )
    op.create_index("write_spans_by_run_id", "write_spans", ["run_id"])
    op.create_table(
        "errands",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("request", sa.Text()),
        sa.Column("reply", sa.Text()),
        sa.PrimaryKeyConstraint("id", name="errands_pk"),
    )
    op.create_table(
        "shared_files",
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("executable", sa.Boolean(), nullable=False),
        sa.Column("sealed", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("path", name="shared_files_pk"),
    )
    op.create_index("shared_files_by_version", "shared_files", ["version"])
    op.create_table(
        "watch_baselines",
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("folder", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("task_id", "folder", "digest", name="watch_baselines_pk"),
        _belongs("watch_baselines", "task_id", "tasks.id"),
    )
