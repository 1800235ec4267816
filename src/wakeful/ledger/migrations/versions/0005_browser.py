"""Browsers' sign-ins, and what the owner has yet to see."""

import sqlalchemy as sa
from alembic import op

from wakeful.ledger.columns import gone_with

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "sign_ins",
        sa.Column("fingerprint", sa.Text(), primary_key=True),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("holder", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.BigInteger(), nullable=False),
    )
    op.create_index("sign_ins_by_expires_at", "sign_ins", ["expires_at"])
    op.create_table(
        "news",
        sa.Column("task_id", sa.Text(), gone_with("tasks.id"), primary_key=True),
        sa.Column("kind", sa.Text(), primary_key=True),
        sa.Column("run_id", sa.Text(), gone_with("runs.id"), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("unseen", sa.BigInteger(), nullable=False),
        sa.Column("is_new", sa.Boolean(), nullable=False),
    )
    op.create_index("news_by_run_id", "news", ["run_id"])
    op.create_index("news_by_kind_is_new_at_task_id", "news", ["kind", "is_new", "at", "task_id"])
