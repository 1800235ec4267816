"""What was spent, by day, spender and model. Deleting a task or a run takes nothing off."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import BigInteger, Connection, Select, bindparam, cast, func, insert, select, update

from wakeful.ledger.schema import SUMMED, spending
from wakeful.ledger.tables import Queries

_KEYS = ("day", "spender", "model")
_ADD = update(spending).where(*(spending.c[key] == bindparam(f"of_{key}") for key in _KEYS))
_ADD = _ADD.values({name: spending.c[name] + bindparam(f"more_{name}") for name in SUMMED})
_INSERT = insert(spending)
_COST = func.sum(spending.c.cost_usd)
_SUMS = [
    # PostgreSQL would give a sum of integers as a decimal.
    (_COST if name == "cost_usd" else cast(func.sum(spending.c[name]), BigInteger)).label(name)
    for name in SUMMED
]


@dataclass(frozen=True)
class Charge:
    day: str
    spender: str
    """A task's id, or for a conversation its session's."""
    model: str
    name: str
    input_tokens: int
    output_tokens: int
    cost_usd: float
    unpriced_tokens: int


class SpendingReader(Queries):
    def since(self, day: str) -> list[Charge]:
        return self._charges(select(spending).where(spending.c.day >= day).order_by(spending.c.day))

    def by_day_and_model(self, since: str) -> list[Charge]:
        """Oldest first, and with no spender."""
        keys = spending.c.day, spending.c.model
        query = select(*keys, *_SUMS).where(spending.c.day >= since).group_by(*keys)
        return self._charges(query.order_by(*keys), spender="", name="")

    def by_spender(self, since: str, limit: int | None) -> list[Charge]:
        """Dearest first, under their latest names, and with no day or model."""
        own = spending.alias()
        names = select(own.c.name).where(own.c.spender == spending.c.spender)
        name = names.order_by(own.c.day.desc()).limit(1).scalar_subquery()
        tokens = func.sum(spending.c.input_tokens + spending.c.output_tokens)
        query = select(spending.c.spender, name.label("name"), *_SUMS)
        query = query.where(spending.c.day >= since).group_by(spending.c.spender)
        query = query.order_by(_COST.desc(), tokens.desc(), spending.c.spender).limit(limit)
        return self._charges(query, day="", model="")

    def _charges(self, query: Select[Any], **blank: Any) -> list[Charge]:
        return [Charge(**row, **blank) for row in self._db.execute(query).mappings().all()]


class SpendingWriter(SpendingReader):
    def __init__(self, connection: Connection, touched: set[str]) -> None:
        super().__init__(connection, touched)
        self.added: list[Charge] = []

    def add(self, charge: Charge) -> None:
        self.added.append(charge)
        keys = {f"of_{key}": getattr(charge, key) for key in _KEYS}
        more = {f"more_{name}": getattr(charge, name) for name in SUMMED}
        if not self._db.execute(_ADD, keys | more).rowcount:
            self._db.execute(_INSERT, vars(charge))
