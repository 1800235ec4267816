"""Telling the owner of trouble: once for each kind in a streak, and once when it is over."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from wakeful.delivery.routes import Routes
from wakeful.domain.delivery import Delivery, DeliveryStatus
from wakeful.domain.run import Run, RunStatus
from wakeful.domain.task import Task
from wakeful.domain.times import say_time
from wakeful.ledger.books import Books

_TROUBLED = (RunStatus.FAILED, RunStatus.BLOCKED, RunStatus.MISSED)
_FATES = {
    DeliveryStatus.FAILED: "failed",
    DeliveryStatus.UNKNOWN: "may not have arrived",
    DeliveryStatus.QUEUED: "is still being retried",
}
_OUR_WORDS = ("timeout", "interrupted", "budget_exceeded")
_ONCE = "You will not be told again until it recovers or fails in another way."


@dataclass(frozen=True)
class Alerts:
    """An alert carries no run output, which may be private or hostile; it says where to look."""

    books: Books
    routes: Routes
    now: datetime

    def about_run(self, task: Task, run: Run, told: Collection[str] = ()) -> None:
        """`told` are channels that are already being sent as much."""
        name, error = task.spec.name, run.error
        when = say_time(run.scheduled_at, task.spec.tz)
        if not run.delivers:
            return
        if run.succeeded:
            self.books.news.end_trouble(task.id)
            if self.books.streaks.end(f"runs {task.id}"):
                self._post(task, f"{name}: recovered", f"Its run of {when} completed.", run=run)
            return
        if run.status is RunStatus.COMPLETED:
            code, what = "failure", "ended with the result failure."
        elif error is not None and (run.status in _TROUBLED or error.code == "offline"):
            fate = "failed" if run.status is RunStatus.FAILED else f"was {run.status}"
            more = f", with {run.count - 1:,} more" if run.count > 1 else ""
            # A provider's or a program's complaint may quote the prompt or the evidence.
            ours = run.status is not RunStatus.FAILED or error.code in _OUR_WORDS
            code, what = error.code, f"{fate}{more} ({error.code}). {error.message * ours}".strip()
        else:
            return
        self.books.news.add("trouble", run, self.now)
        if self.books.streaks.note(f"runs {task.id}", code, task.id):
            title = f"{name}: {'failure' if error is None else run.status}"
            text = f"Its run of {when} {what}\nSee `wakeful task runs {task.id} --full`. {_ONCE}"
            self._post(task, title, text, run=run, bad_news=True, told=told)

    def about_block(self, task: Task, why: str, state: str = "blocked") -> None:
        if self.books.streaks.note(f"block {task.id}", state, task.id):
            text = f"{why}\nSee `wakeful task get {task.id}`."
            self._post(task, f"{task.spec.name}: {state}", text, bad_news=True)

    def about_budget(self, task: Task | None, budget: str, day: str, warning: str) -> None:
        if self.books.streaks.renew(f"budget {budget}", day, None):
            self._post(task, f"{task.spec.name if task else 'Wakeful'}: nearing a budget", warning)

    def about_unblock(self, task: Task, *, announce: bool) -> None:
        if self.books.streaks.end(f"block {task.id}") and announce:
            self._post(task, f"{task.spec.name}: recovered", "Its check works again.")

    def about_delivery(self, delivery: Delivery) -> None:
        subject, channel = f"channel {delivery.channel}", delivery.channel
        if delivery.kind == "alert":  # An alert that fails raises no other.
            return
        if delivery.status is DeliveryStatus.SENT:
            if self.books.streaks.end(subject) and delivery.kind != "test":
                task = self.books.tasks.get(delivery.task_id or "")
                self._post(task, f"Channel {channel}: recovered", "A message to it has arrived.")
        elif delivery.kind != "test" and self.books.streaks.note(subject, delivery.status, None):
            task = self.books.tasks.get(delivery.task_id or "")
            fate, why = _FATES[delivery.status], delivery.reason.message if delivery.reason else ""
            text = (
                f"The delivery of {delivery.title!r} to {channel} {fate}. {why}\n"
                f"See `wakeful delivery get {delivery.id}`. {_ONCE}"
            )
            self._post(task, f"Channel {channel}: a delivery {fate}", text, bad_news=True)

    def _post(
        self,
        task: Task | None,
        title: str,
        text: str,
        *,
        run: Run | None = None,
        bad_news: bool = False,
        told: Collection[str] = (),
    ) -> None:
        for channel in self.routes.for_alerts(task.spec if task else None):
            if channel not in told:
                alert = Delivery.queued(channel, "alert", title, text, self.now)
                alert.task_id, alert.run_id = task.id if task else None, run.id if run else None
                alert.bad_news = bad_news
                self.books.deliveries.add(alert)
