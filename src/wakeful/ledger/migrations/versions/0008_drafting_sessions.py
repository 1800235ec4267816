"""Mark the sessions in which tasks are drafted, which hides them from paired devices."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("sessions", sa.Column("drafting", sa.Text()))
    sessions = sa.table("sessions", sa.column("spec", sa.Text()), sa.column("drafting"))
    for kind in ("draft", "discussion"):
        of_this_kind = sessions.c.spec.contains(f'"drafting":"{kind}"')
        op.execute(sessions.update().where(of_this_kind).values(drafting=kind))
