"""Browsers' sign-ins, and what the owner has yet to see."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "sign_ins",
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("holder", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("fingerprint", name="sign_ins_pk"),
    )
    op.create_index("sign_ins_by_expires_at", "sign_ins", ["expires_at"])
    op.create_table(
        "news",
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("unseen", sa.BigInteger(), nullable=False),
        sa.Column("is_new", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("task_id", "kind", name="news_pk"),
        sa.ForeignKeyConstraint(
            ["task_id"], ["tasks.id"], name="news_task_id_fk", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="news_run_id_fk", ondelete="CASCADE"),
    )
    op.create_index("news_by_run_id", "news", ["run_id"])
    op.create_index("news_by_kind_is_new_at_task_id", "news", ["kind", "is_new", "at", "task_id"])
