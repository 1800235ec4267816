"""The hosts that each run reached or was refused, and the refusals that wait for the owner."""

import re

import sqlalchemy as sa
from alembic import op

from wakeful.ledger.columns import gone_with

revision = "0011"
down_revision = "0010"

_FIRST_CALLS = """
    SELECT runs.id, (
        SELECT substr(text, 1, 400) FROM entries
        WHERE run_id = runs.id AND role = 'tool_call' ORDER BY seq LIMIT 1
    )
    FROM runs WHERE runtime = 'builtin' AND seq IN (
        SELECT (SELECT max(seq) FROM runs WHERE task_id = tasks.id AND status = 'completed')
        FROM tasks
    )
"""
_FETCHED = re.compile(r'fetch \{"url": "https?://(?:www\.)?([a-z0-9.-]+)[:/?#"]')


def upgrade() -> None:
    op.add_column("runs", sa.Column("connections", sa.JSON()))
    op.add_column("runs", sa.Column("chosen_hosts", sa.JSON()))
    _note_first_fetches()
    op.create_table(
        "refusals",
        sa.Column("owner_id", sa.Text(), primary_key=True),
        sa.Column("kind", sa.Text(), primary_key=True),
        sa.Column("task_id", sa.Text(), gone_with("tasks.id")),
        sa.Column("session_id", sa.Text(), gone_with("sessions.id")),
        sa.Column("run_id", sa.Text(), gone_with("runs.id")),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("is_open", sa.Boolean(), nullable=False),
        sa.Column("hosts", sa.JSON(), nullable=False),
        sa.Column("dismissed", sa.JSON(), nullable=False),
    )
    for columns in (["task_id"], ["session_id"], ["run_id"], ["is_open", "at"]):
        op.create_index(f"refusals_by_{'_'.join(columns)}", "refusals", columns)


def _note_first_fetches() -> None:
    """A task goes on fetching the site that it began with, though its sent results name it."""
    ledger = op.get_bind()
    runs = sa.table("runs", sa.column("id"), sa.column("chosen_hosts", sa.JSON()))
    for run_id, call in ledger.execute(sa.text(_FIRST_CALLS)).all():
        if found := _FETCHED.match((call or "").lower()):
            ledger.execute(runs.update().where(runs.c.id == run_id), {"chosen_hosts": [found[1]]})
