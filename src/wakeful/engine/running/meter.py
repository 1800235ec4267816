"""One run's spending: charging each reply, and asking the budgets before each request."""

from collections.abc import Callable

from wakeful.delivery.alerts import Alerts
from wakeful.domain.budget import Spend, counted_input
from wakeful.domain.run import Usage
from wakeful.engine.parts import Parts
from wakeful.engine.running.budgets import Standing, day_of
from wakeful.engine.running.start import Started
from wakeful.errors import WakefulError
from wakeful.ledger.tables.spending import Charge
from wakeful.ledger.transaction import Transaction

Write = Callable[[Transaction], None]


class Meter:
    def __init__(self, parts: Parts, started: Started) -> None:
        self._parts = parts
        self._started = started
        self._spender = started.task_id or started.owner_id
        self._usage = Usage()
        self._spent = Spend()
        self._warned: set[str] = set()

    def require_room(self) -> None:
        for standing in self._pressing():
            if standing.is_spent:
                raise WakefulError("budget_exceeded", str(standing))

    def charge(self, model: str, usage: Usage) -> tuple[Write, list[str]]:
        """Takes the run's usage so far. Gives the write that stores it, and any new warnings."""
        parts, started, before = self._parts, self._started, self._usage
        read, written = (
            counted_input(usage) - counted_input(before),
            usage.output_tokens - before.output_tokens,
        )
        priced = usage.cost_usd is not None
        cost = usage.cost_usd - self._spent.usd if usage.cost_usd is not None else 0
        now, name = parts.clock.now(), started.spec.name
        charge = Charge(
            day_of(now),
            self._spender,
            model,
            name,
            read,
            written,
            cost,
            0 if priced else read + written,
        )
        self._usage, self._spent = usage, self._spent + Spend(read + written, cost)
        parts.budgets.add(charge)
        near = [it for it in self._pressing() if not it.is_spent and _key(it) not in self._warned]
        self._warned.update(map(_key, near))

        def store(tx: Transaction) -> None:
            tx.spending.add(charge)
            for standing in (it for it in near if it.budget.period == "day"):
                alerts = Alerts(tx, parts.routes, now)
                alerts.about_budget(started.task, _key(standing), charge.day, str(standing))

        return store, list(map(str, near))

    def _pressing(self) -> list[Standing]:
        parts, started = self._parts, self._started
        return parts.budgets.pressing(self._spender, started.spec, self._spent, parts.clock.now())


def _key(standing: Standing) -> str:
    return f"{standing.whose} {standing.budget}"
