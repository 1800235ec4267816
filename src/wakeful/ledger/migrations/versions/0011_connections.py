"""The hosts that each run reached or was refused, and the refusals that wait for the owner."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("runs", sa.Column("connections", sa.JSON()))
    op.create_table(
        "refusals",
        sa.Column("owner_id", sa.Text(), primary_key=True),
        sa.Column("kind", sa.Text(), primary_key=True),
        _gone_with("task_id", "tasks"),
        _gone_with("session_id", "sessions"),
        _gone_with("run_id", "runs"),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("is_open", sa.Boolean(), nullable=False),
        sa.Column("hosts", sa.JSON(), nullable=False),
        sa.Column("dismissed", sa.JSON(), nullable=False),
    )
    for columns in (["task_id"], ["session_id"], ["run_id"], ["is_open", "at"]):
        op.create_index(f"refusals_by_{'_'.join(columns)}", "refusals", columns)


def _gone_with(name: str, table: str) -> sa.Column[str]:
    key = sa.ForeignKey(f"{table}.id", ondelete="CASCADE", name=f"refusals_{name}_fk")
    return sa.Column(name, sa.Text(), key)
