"""What was spent, and what the month will come to."""

import calendar
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import date, datetime, timedelta

from wakeful.domain.types import Model, option
from wakeful.engine.budgets import Budgets, day_of
from wakeful.ledger.tables.spending import Charge
from wakeful.ledger.transaction import Reader
from wakeful.operations.declare import Call, operation

_DAYS_OF_TREND = 7


class Period(Model):
    days: int = option("How far back to look (default: 30).", "N", default=30, ge=1, le=3660)
    top: int | None = option("Only the dearest tasks (default: all).", "N", ge=1, le=100_000)


class Sum(Model):
    key: str
    name: str
    input_tokens: int
    output_tokens: int
    cost_usd: float
    unpriced_tokens: int
    """Those of the tokens that the cost leaves out, since their model has no known price."""


class Forecast(Model):
    spent_tokens: int
    spent_usd: float
    tokens: int
    usd: float


class BudgetView(Model):
    budget: str
    amount: float
    unit: str
    share_spent: float


class Spent(Model):
    today: str
    """The host's own, as days and budgets are."""
    total: Sum
    by_task: list[Sum]
    by_model: list[Sum]
    by_day: list[Sum]
    forecast: Forecast
    host_budgets: list[BudgetView]


@operation("usage", "--days 7", reads=True)
def usage(call: Call, given: Period, tx: Reader, budgets: Budgets) -> Spent:
    """Show spending by task, model and day, and the month's forecast.

    The forecast is the month so far, plus the last seven days' average for each day left.
    """
    now = call.now()
    today = date.fromisoformat(day_of(now))
    first = str(today - timedelta(days=given.days - 1))
    earliest = min(first, str(today - timedelta(days=31)))

    known = tx.spending.by_day_and_model(earliest)
    charges = [charge for charge in known if charge.day >= first]
    spenders = tx.spending.by_spender(first, given.top)
    return Spent(
        today=str(today),
        total=_sum("total", "total", charges),
        by_task=[_sum(it.spender, it.name, [it]) for it in spenders],
        by_model=_dearest_first(_grouped(charges, lambda it: it.model)),
        by_day=_grouped(reversed(charges), lambda it: it.day),
        forecast=_forecast(known, today),
        host_budgets=budget_views(budgets, now),
    )


def budget_views(budgets: Budgets, now: datetime) -> list[BudgetView]:
    return [
        BudgetView.of(it.budget, budget=str(it.budget), share_spent=round(it.share, 4))
        for it in budgets.of_host(now)
    ]


def _sum(key: str, name: str, charges: list[Charge]) -> Sum:
    summed = ("input_tokens", "output_tokens", "cost_usd", "unpriced_tokens")
    return Sum(
        key=key, name=name, **{it: round(sum(getattr(c, it) for c in charges), 6) for it in summed}
    )


def _grouped(charges: Iterable[Charge], by: Callable[[Charge], str]) -> list[Sum]:
    groups = defaultdict(list)
    for charge in charges:
        groups[by(charge)].append(charge)
    return [_sum(key, key, group) for key, group in groups.items()]


def _dearest_first(sums: list[Sum]) -> list[Sum]:
    return sorted(
        sums, key=lambda it: (it.cost_usd, it.input_tokens + it.output_tokens), reverse=True
    )


def _forecast(charges: list[Charge], today: date) -> Forecast:
    # A host that is two days old is not averaged over seven.
    began = date.fromisoformat(charges[0].day) if charges else today
    trend_from = min(today, max(began, today - timedelta(days=_DAYS_OF_TREND - 1)))
    month, trend = (
        _sum("", "", [charge for charge in charges if charge.day >= str(since)])
        for since in (today.replace(day=1), trend_from)
    )
    days_left = calendar.monthrange(today.year, today.month)[1] - today.day
    scale = days_left / ((today - trend_from).days + 1)
    tokens = month.input_tokens + month.output_tokens
    return Forecast(
        spent_tokens=tokens,
        spent_usd=month.cost_usd,
        tokens=tokens + round((trend.input_tokens + trend.output_tokens) * scale),
        usd=round(month.cost_usd + trend.cost_usd * scale, 2),
    )
