"""GET /metrics. Each scrape adds the ledger's new runs, so no run does any counting."""

import asyncio
from dataclasses import dataclass
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from starlette.responses import Response

from wakeful import __version__
from wakeful.delivery.listener_health import listener_of
from wakeful.delivery.routes import Routes
from wakeful.domain.delivery import DeliveryStatus
from wakeful.domain.run import LIVE, Cause, RunStatus
from wakeful.domain.task import TaskStatus
from wakeful.engine.clock import Clock
from wakeful.engine.dispatcher import Dispatcher
from wakeful.engine.identity import Identity
from wakeful.ledger.faults import LedgerFault
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.transaction import Reader

_LATENESS = (0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 300, 3600)
_PAGE = 1000


@dataclass
class Metrics:
    ledger: Ledger
    clock: Clock
    identity: Identity
    dispatcher: Dispatcher
    routes: Routes

    def __post_init__(self) -> None:
        self._scraping = asyncio.Lock()
        self._seq = 0
        self._live: set[str] = set()
        self._spans: dict[str, tuple[str, int]] = {}
        """Each task's latest span, which may still grow, and how much of it is counted."""
        self._failed: dict[str, Any] = {}
        """The runs that `run resume` can bring back, as they ended."""
        self._resumed: dict[str, Any] = {}
        self._registry = CollectorRegistry()
        ours: dict[str, Any] = {"namespace": "wakeful", "registry": self._registry}
        Gauge("build_info", "The version.", ["version"], **ours).labels(__version__).set(1)
        self._alive = Gauge("dispatcher_alive", "1 if tasks can fire.", **ours)
        self._tasks = Gauge("tasks", "Tasks.", ["status"], **ours)
        self._queue = Gauge("live_runs", "Queued, running and waiting runs.", ["status"], **ours)
        self._wait = Gauge("queue_wait_seconds", "The longest present wait for a place.", **ours)
        self._deliveries = Gauge("deliveries", "Deliveries in the ledger.", ["status"], **ours)
        self._listening = Gauge("channel_listening", "1 if it hears.", ["channel"], **ours)
        self._runs = Counter("runs", "Ended runs and slots.", ["status", "result"], **ours)
        self._tokens = Counter("tokens", "Tokens of ended runs.", ["model", "direction"], **ours)
        self._spend = Counter("spend_usd", "Dollars, where the price is known.", ["model"], **ours)
        self._lateness = Histogram(
            "lateness_seconds", "From a slot to its run's start.", buckets=_LATENESS, **ours
        )
        for status in set(RunStatus) - set(LIVE):  # A series must be there to be seen rising.
            self._runs.labels(status, "none")
        for result in ("success", "failure"):
            self._runs.labels(RunStatus.COMPLETED, result)

    async def scrape(self) -> Response:
        async with self._scraping:
            try:
                await self.ledger.read(self._update)
                self._alive.set(self.dispatcher.trouble is None)
            except LedgerFault:
                self._alive.set(0)
            return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    def _update(self, tx: Reader) -> None:
        self._count_new_runs(tx)
        for gauge, statuses, counts in (
            (self._tasks, TaskStatus, tx.tasks.counts()),
            (self._queue, LIVE, tx.runs.live_counts()),
            (self._deliveries, DeliveryStatus, tx.deliveries.counts(*DeliveryStatus)),
        ):
            for status in statuses:
                gauge.labels(status).set(counts.get(status, 0))
        self._listening.clear()
        for channel in self.routes.channels.all():
            if listener := listener_of(tx, channel):
                self._listening.labels(channel.name).set(listener.state == "listening")
        now = self.clock.now()
        since = min([now, *(line.since for line in tx.places.lines())])
        self._wait.set((now - since).total_seconds())

    def _count_new_runs(self, tx: Reader) -> None:
        failed = {row.id: row for row in tx.stats.failed_with_progress()}
        self._resumed |= {id: row for id, row in self._failed.items() if failed.get(id) != row}
        spans = (it for it, _ in self._spans.values())
        rows = tx.stats.runs_among({*self._live, *self._resumed, *spans})
        self._live, self._failed = set(), failed
        for row in rows:
            self._count(row)
        self._resumed = {id: row for id, row in self._resumed.items() if id in self._live}
        while rows := tx.stats.runs_after(self._seq, self.identity.started_at, _PAGE):
            for row in rows:
                self._count(row)
            self._seq = rows[-1].seq
        self._seq = tx.stats.newest_run()  # Lower, if the newest were deleted.

    def _count(self, run: Any) -> None:
        if run.status in LIVE:
            self._live.add(run.id)
            return
        before = self._resumed.get(run.id)
        if before and before.finished_at == run.finished_at:
            return
        span, counted = self._spans.get(run.task_id, ("", 0))
        slots = run.count - (counted if span == run.id else 0)
        self._runs.labels(run.status, run.result_status or "none").inc(slots)
        if run.through is not None and run.started_at is None:
            self._spans[run.task_id] = run.id, run.count
        if run.cause == Cause.SCHEDULE and run.started_at is not None and not before:
            self._lateness.observe(max(0, (run.started_at - run.scheduled_at).total_seconds()))
        if run.input_tokens is not None:
            model = run.model or "unknown"
            for counter, column in (
                (self._tokens.labels(model, "input"), "input_tokens"),
                (self._tokens.labels(model, "output"), "output_tokens"),
                (self._spend.labels(model), "cost_usd"),
            ):
                counter.inc(max(0, (getattr(run, column) or 0) - (getattr(before, column, 0) or 0)))
