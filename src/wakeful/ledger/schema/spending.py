"""What was spent on models."""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Index,
    Table,
    Text,
)

from wakeful.ledger.columns import AnyText
from wakeful.ledger.schema.base import metadata

SUMMED = ("input_tokens", "output_tokens", "cost_usd", "unpriced_tokens")
spending = Table(
    "spending",
    metadata,
    Column("day", Text, primary_key=True),
    Column("spender", Text, primary_key=True),
    Column("model", AnyText, primary_key=True),
    Column("name", AnyText, nullable=False),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("cost_usd", Double, nullable=False),
    Column("unpriced_tokens", BigInteger, nullable=False),
    # Each holds all that one of the sums of `usage` needs, in its order.
    Index("spending_by_day", "day", "model", *SUMMED),
    Index("spending_by_spender", "spender", "day", *SUMMED),
)
