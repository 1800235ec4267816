"""Find the tasks that are bound to a session, which hides it from paired devices."""

from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_index("tasks_by_session_id", "tasks", ["session_id"])
