"""What was spent, on what, and how near the budgets are."""

from datetime import date, datetime, time, timedelta
from typing import Any

from wakeful.operations.usage import Spent
from wakeful.web import formats
from wakeful.web.page import View, page
from wakeful.web.visit import Visit

PERIODS = ("7", "30", "90")
_DEAREST = 12


@page("/usage", needs="usage")
async def usage(visit: Visit) -> View:
    days = int(asked if (asked := visit.query.get("days")) in PERIODS else 30)
    spent = await visit.ask("usage", days=days, top=_DEAREST)
    return View("usage/usage.html", spent=spent, days=days, daily=_daily(visit, spent, days))


def _daily(visit: Visit, spent: Spent, days: int) -> list[dict[str, Any]]:
    """Oldest first, with the days on which nothing was spent."""
    known, today, rows = {it.key: it for it in spent.by_day}, date.fromisoformat(spent.today), []
    for day in (today - timedelta(days=back) for back in reversed(range(days))):
        it = known.get(str(day))
        rows.append(
            {
                "day": formats.day(datetime.combine(day, time(12), visit.zone)),
                "usd": it.cost_usd if it else 0,
                "tokens": it.input_tokens + it.output_tokens if it else 0,
            }
        )
    return rows
