"""Budgets: limits on tokens or money, for a run or for a day."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from wakeful.domain.run import Usage
from wakeful.errors import WakefulError

Period = Literal["run", "day"]

_WRITTEN = re.compile(r"(\$)?(\d{1,12}(?:\.\d{1,6})?)([km])?(usd|tokens?)?/(run|day)", re.ASCII)
_SCALE = {None: 1, "k": 1_000, "m": 1_000_000}


class CachedUsage(Usage):
    """Usage with input that was read from a provider's cache, at a lower price."""

    saved_tokens: int = Field(exclude=True)
    """What the cache took off the input's price, in tokens."""


def counted_input(usage: Usage) -> int:
    """The input tokens that budgets count: a cache read counts by its price."""
    return usage.input_tokens - (usage.saved_tokens if isinstance(usage, CachedUsage) else 0)


@dataclass(frozen=True)
class Spend:
    tokens: int = 0
    usd: float = 0
    """The cost of those tokens whose price is known."""

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(self.tokens + other.tokens, self.usd + other.usd)


@dataclass(frozen=True)
class Budget:
    amount: float
    unit: str
    period: str

    @classmethod
    def parse(cls, text: str) -> "Budget":
        found = _WRITTEN.fullmatch("".join(text[:100].lower().replace("_", "").split()))
        if found is None or bool(found[1]) == bool(found[4]) or not float(found[2]):
            raise WakefulError(
                "budget_invalid",
                "{text!r} is not a budget. Write it like 2usd/run or 500000tokens/day.",
                text=text[:100],
            )
        unit = "usd" if found[1] or found[4] == "usd" else "tokens"
        return cls(float(found[2]) * _SCALE[found[3]], unit, found[5])

    def __str__(self) -> str:
        return f"{self.amount:f}".rstrip("0").rstrip(".") + f"{self.unit}/{self.period}"

    def share_of(self, spend: Spend) -> float:
        return (spend.usd if self.unit == "usd" else spend.tokens) / self.amount


def clean_budgets(texts: Iterable[str]) -> list[str]:
    budgets = set(map(Budget.parse, texts))
    if len({(it.unit, it.period) for it in budgets}) < len(budgets):
        raise WakefulError("budget_invalid", "Give one budget for each unit and period at most.")
    return sorted(map(str, budgets))


def in_force(*layers: Iterable[str]) -> dict[tuple[str, str], Budget]:
    """The budgets that apply. A later one replaces an earlier one of the same unit and period.

    So a limit in money leaves the limit in tokens, which is what stops a model with no price.
    """
    budgets = (Budget.parse(text) for layer in layers for text in layer)
    return {(budget.unit, budget.period): budget for budget in budgets}


TASK_DEFAULTS = ("3000000tokens/run", "10usd/run", "10000000tokens/day", "25usd/day")
HOST_DEFAULTS = ("50000000tokens/day", "125usd/day")
