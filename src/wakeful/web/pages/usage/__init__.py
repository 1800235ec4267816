"""Usage: tokens and cost by day, task and model, and the budgets."""

from datetime import date, datetime, time, timedelta
from typing import Any

from wakeful.operations.host.usage import Spent
from wakeful.web import formats
from wakeful.web.page import PageRequest, View, page

PERIODS = ("7", "30", "90")
_TOP_SPENDERS = 12


@page("/usage", needs="usage")
async def usage(request: PageRequest) -> View:
    days = int(asked if (asked := request.query.get("days")) in PERIODS else 30)
    spent = await request.perform("usage", days=days, top=_TOP_SPENDERS)
    return View("usage/usage.html", spent=spent, days=days, daily=_daily(request, spent, days))


def _daily(request: PageRequest, spent: Spent, days: int) -> list[dict[str, Any]]:
    """Oldest first, with the days on which nothing was spent."""
    known, today, rows = {it.key: it for it in spent.by_day}, date.fromisoformat(spent.today), []
    for day in (today - timedelta(days=back) for back in reversed(range(days))):
        it = known.get(str(day))
        rows.append(
            {
                "day": formats.day(datetime.combine(day, time(12), request.zone)),
                "usd": it.cost_usd if it else 0,
                "tokens": it.input_tokens + it.output_tokens if it else 0,
            }
        )
    return rows
