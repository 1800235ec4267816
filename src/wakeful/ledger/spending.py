"""What was spent, by day, spender and model. Deleting a task or a run takes nothing off."""

from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, insert, select, update

from wakeful.ledger.schema import spending

_SUMMED = ("input_tokens", "output_tokens", "cost_usd", "unpriced_tokens")
_KEYS = ("day", "spender", "model")
_ADD = update(spending).where(*(spending.c[key] == bindparam(f"of_{key}") for key in _KEYS))
_ADD = _ADD.values({name: spending.c[name] + bindparam(f"more_{name}") for name in _SUMMED})
_INSERT = insert(spending)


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


class Spending:
    def __init__(self, connection: Connection) -> None:
        self._db = connection
        self.added: list[Charge] = []

    def add(self, charge: Charge) -> None:
        self.added.append(charge)
        keys = {f"of_{key}": getattr(charge, key) for key in _KEYS}
        more = {f"more_{name}": getattr(charge, name) for name in _SUMMED}
        if not self._db.execute(_ADD, keys | more).rowcount:
            self._db.execute(_INSERT, vars(charge))

    def since(self, day: str) -> list[Charge]:
        rows = self._db.execute(
            select(spending).where(spending.c.day >= day).order_by(spending.c.day)
        )
        return [Charge(**row) for row in rows.mappings().all()]
