"""Where tasks came from."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "task_sources",
        sa.Column("source", sa.Text(), primary_key=True),
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("memo", sa.JSON(), nullable=False),
    )
    op.create_index("task_sources_by_task_id", "task_sources", ["task_id"])
