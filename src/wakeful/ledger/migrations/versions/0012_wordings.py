"""Keep the template and parameters of stored messages, so that pages can translate them."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("runs", sa.Column("error_wording", sa.Text()))
    op.add_column("tasks", sa.Column("reason_wording", sa.Text()))
    op.add_column("deliveries", sa.Column("reason_wording", sa.Text()))
