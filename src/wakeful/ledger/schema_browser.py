"""The tables of browsers' sign-ins, and of what the owner has yet to see."""

from sqlalchemy import BigInteger, Boolean, Column, ForeignKey, Index, Table, Text

from wakeful.ledger.columns import Moment
from wakeful.ledger.schema import metadata

sign_ins = Table(
    "sign_ins",
    metadata,
    Column("fingerprint", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("holder", Text, nullable=False),
    Column("expires_at", Moment, nullable=False, index=True),
)

news = Table(
    "news",
    metadata,
    Column("task_id", Text, ForeignKey("tasks.id", ondelete="CASCADE"), primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("run_id", Text, ForeignKey("runs.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("at", Moment, nullable=False),
    Column("unseen", BigInteger, nullable=False),
    Column("is_new", Boolean, nullable=False),  # Whether any is unseen, for the index to sort by.
    Index(None, "kind", "is_new", "at", "task_id"),
)
