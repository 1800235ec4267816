"""The tables that only the Task Center needs."""

from sqlalchemy import Column, Table, Text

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
