"""The table of where tasks came from."""

from sqlalchemy import JSON, Column, Table, Text

from wakeful.ledger.columns import AnyText
from wakeful.ledger.schema.base import metadata

task_sources = Table(
    "task_sources",
    metadata,
    Column("source", AnyText, primary_key=True),
    Column("key", AnyText, primary_key=True),
    # No foreign key: the row outlives the task, so that an import does not bring it back.
    Column("task_id", Text, nullable=False, index=True),
    Column("memo", JSON, nullable=False),
)
