"""Spending."""

from wakeful.cli.terminal import Data, Renderers, fields, table


def _cost(it: Data) -> str:
    if it["unpricedTokens"] == it["inputTokens"] + it["outputTokens"]:
        return "unknown"
    return f"${it['costUsd']:,.2f}{' + unknown' * bool(it['unpricedTokens'])}"


def _usage(data: Data) -> str:
    month = data["forecast"]
    tables = [
        table(
            (title, "TOKENS IN", "TOKENS OUT", "COST"),
            (
                (it["name"], f"{it['inputTokens']:,}", f"{it['outputTokens']:,}", _cost(it))
                for it in data[key]
            ),
        )
        for title, key in (("TASK", "byTask"), ("MODEL", "byModel"), ("DAY", "byDay"))
        if data[key]
    ]
    summary = fields(
        ("This month", f"{month['spentTokens']:,} tokens, ${month['spentUsd']:,.2f} of known cost"),
        ("Forecast", f"{month['tokens']:,} tokens, ${month['usd']:,.2f}"),
        (
            "Today",
            ", ".join(f"{it['shareSpent']:.0%} of {it['budget']}" for it in data["hostBudgets"]),
        ),
    )
    return "\n\n".join([*tables, summary])


RENDERERS: Renderers = {"usage": _usage}
