"""Index what lists, records and `usage` had to read every row for, and mark failing checks."""

import json
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

from wakeful.ledger.columns import Moment
from wakeful.ledger.schema import create_shortcuts

revision = "0009"
down_revision = "0008"

_SUMMED = ["input_tokens", "output_tokens", "cost_usd", "unpriced_tokens"]


def upgrade() -> None:
    op.add_column("tasks", sa.Column("record_id", sa.Text()))
    op.add_column("tasks", sa.Column("failing_since", Moment()))
    tasks = sa.Table("tasks", sa.MetaData(), autoload_with=op.get_bind())
    _copy_out(tasks.c.spec, "recordId", tasks.c.record_id, str, sa.true())
    is_enabled = tasks.c.status == "running"
    _copy_out(tasks.c.state, "failingSince", tasks.c.failing_since, _milliseconds, is_enabled)
    for name in ("record_id", "failing_since", "events_at"):
        is_set = sa.text(f"{name} IS NOT NULL")
        op.create_index(f"tasks_by_{name}", "tasks", [name], sqlite_where=is_set)
    op.create_index("tasks_by_workspace_seq", "tasks", ["workspace", "seq"])
    op.create_index("spending_by_day", "spending", ["day", "model", *_SUMMED])
    op.create_index("spending_by_spender", "spending", ["spender", "day", *_SUMMED])
    create_shortcuts(tasks, op.get_bind())


def _copy_out(
    body: sa.Column[Any],
    key: str,
    column: sa.Column[Any],
    convert: Callable[[str], object],
    which: sa.ColumnElement[bool],
) -> None:
    tasks = body.table
    having = sa.select(tasks.c.seq, body).where(which, body.contains(f'"{key}":"'))
    for seq, text in op.get_bind().execute(having).all():
        with suppress(ValueError):  # A damaged task is reported where tasks are listed.
            if value := json.loads(text).get(key):
                op.execute(
                    tasks.update().where(tasks.c.seq == seq).values({column: convert(value)})
                )


def _milliseconds(moment: str) -> int:
    return round(datetime.fromisoformat(moment).timestamp() * 1000)
