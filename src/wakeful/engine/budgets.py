"""Today's spending, kept in memory so that a check between two steps costs nothing."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from wakeful.config.settings import LiveSettings
from wakeful.delivery.alerts import Alerts
from wakeful.delivery.routes import Routes
from wakeful.domain.budget import (
    HOST_DEFAULTS,
    TASK_DEFAULTS,
    Budget,
    Spend,
    counted_input,
    in_force,
)
from wakeful.domain.run import Usage
from wakeful.domain.spec import TaskSpec
from wakeful.engine.clock import Clock
from wakeful.engine.transitions.start import Started
from wakeful.errors import WakefulError
from wakeful.ledger.tables.spending import Charge
from wakeful.ledger.transaction import Reader, Transaction

NEARLY = 0.8
HOST = "host"


def day_of(moment: datetime) -> str:
    """A budget's day is the host's own."""
    return moment.astimezone().date().isoformat()


@dataclass(frozen=True)
class Standing:
    whose: str
    """A task's or a session's id, a channel's guests, or HOST."""
    budget: Budget
    share: float

    @property
    def is_spent(self) -> bool:
        return self.share >= 1

    def __str__(self) -> str:
        if self.whose == HOST:
            owner, fix = "The host's", "raise host_budget in config.toml"
        elif self.whose.startswith("task_"):
            owner, fix = "Its", f"raise it with `wakeful task update {self.whose} --budget`"
        else:
            owner, fix = "Its", "raise task_budget in config.toml"
        state = "is spent" if self.is_spent else f"is {self.share:.0%} spent"
        lifts = (
            "It lifts at midnight; to go on sooner,"
            if self.budget.period == "day"
            else "If need be,"
        )
        return f"{owner} budget of {self.budget} {state}. {lifts} {fix}."


class Budgets:
    def __init__(self, settings: LiveSettings) -> None:
        self._settings = settings
        self._spent: defaultdict[tuple[str, str], Spend] = defaultdict(Spend)

    def load(self, tx: Reader, now: datetime) -> None:
        fresh = Budgets(self._settings)  # Runs may be asking meanwhile.
        for charge in tx.spending.since(day_of(now - timedelta(days=1))):
            fresh.add(charge)
        self._spent = fresh._spent

    def add(self, charge: Charge) -> None:
        if (charge.day, HOST) not in self._spent:
            earliest = day_of(datetime.fromisoformat(charge.day) - timedelta(days=1))
            kept = {key: spend for key, spend in self._spent.items() if key[0] >= earliest}
            self._spent = defaultdict(Spend, kept)
        for whose in (charge.spender, HOST):
            spend = Spend(charge.input_tokens + charge.output_tokens, charge.cost_usd)
            self._spent[charge.day, whose] += spend

    def of_task(self, spec: TaskSpec) -> dict[tuple[str, str], Budget]:
        return in_force(TASK_DEFAULTS, self._settings.get().task_budget, spec.budgets)

    def of_host(self, now: datetime) -> Iterator[Standing]:
        spend = self._spent.get((day_of(now), HOST), Spend())
        for budget in in_force(HOST_DEFAULTS, self._settings.get().host_budget).values():
            yield Standing(HOST, budget, budget.share_of(spend))

    def pressing(self, spender: str, spec: TaskSpec, run: Spend, now: datetime) -> list[Standing]:
        """The budgets that are spent or nearly so, the fullest first."""
        spends = {"run": run, "day": self._spent.get((day_of(now), spender), Spend())}
        own = (
            Standing(spender, it, it.share_of(spends[it.period]))
            for it in self.of_task(spec).values()
        )
        near = (it for it in (*own, *self.of_host(now)) if it.share >= NEARLY)
        return sorted(near, key=lambda it: it.share, reverse=True)


Write = Callable[[Transaction], None]


class Meter:
    """One run's spending: it charges each reply, and asks the budgets before each request."""

    def __init__(self, budgets: Budgets, clock: Clock, routes: Routes, started: Started) -> None:
        self._budgets, self._clock, self._routes = budgets, clock, routes
        self._started = started
        asker = started.run.asker  # A guest could begin a new session whenever one's is spent.
        guests = f"guests:{asker.channel}" if asker and not asker.is_owner else None
        self._spender = started.task_id or guests or started.owner_id
        self._usage = Usage()
        self._earlier_usd = started.run.so_far.usd
        self.spent = Spend(started.run.so_far.tokens, self._earlier_usd)
        self._warned: set[str] = set()

    def require_room(self) -> None:
        for standing in self._pressing():
            if standing.is_spent:
                raise WakefulError("budget_exceeded", str(standing))

    def charge(self, model: str, usage: Usage) -> tuple[Write, list[str]]:
        """Takes the usage since the run last started. Gives its write, and any new warnings."""
        started, before = self._started, self._usage
        read, written = (
            counted_input(usage) - counted_input(before),
            usage.output_tokens - before.output_tokens,
        )
        priced = usage.cost_usd is not None
        cost = (
            usage.cost_usd + self._earlier_usd - self.spent.usd if usage.cost_usd is not None else 0
        )
        now, name = self._clock.now(), started.spec.name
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
        self._usage, self.spent = usage, self.spent + Spend(read + written, cost)
        self._budgets.add(charge)
        near = [it for it in self._pressing() if not it.is_spent and _key(it) not in self._warned]
        self._warned.update(map(_key, near))

        def store(tx: Transaction) -> None:
            tx.spending.add(charge)
            for standing in (it for it in near if it.budget.period == "day"):
                alerts = Alerts(tx, self._routes, now)
                alerts.about_budget(started.task, _key(standing), charge.day, str(standing))

        return store, list(map(str, near))

    def _pressing(self) -> list[Standing]:
        spec, now = self._started.spec, self._clock.now()
        return self._budgets.pressing(self._spender, spec, self.spent, now)


def _key(standing: Standing) -> str:
    return f"{standing.whose} {standing.budget}"
