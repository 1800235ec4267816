"""A home with a few weeks behind it, and something of every kind that a page can show.

Its past is written straight into the ledger.
"""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from wakeful.domain import lifecycle
from wakeful.domain.delivery import Delivery, DeliveryStatus
from wakeful.domain.run import Cause, Entry, Result, RunStatus, Usage
from wakeful.domain.task import Comment, TaskStatus
from wakeful.domain.times import to_milliseconds
from wakeful.domain.trigger_state import CheckSpan
from wakeful.domain.types import Problem
from wakeful.domain.verdict import Reason
from wakeful.engine.budgets import day_of
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.schema import runs as RUNS
from wakeful.ledger.tables.spending import Charge

HOUR, DAY, SECOND = timedelta(hours=1), timedelta(days=1), timedelta(seconds=1)
MODEL = "anthropic:claude-sonnet-4-5"
BRIEF = """## Three things today

1. **Release 2.4** is waiting on one review: the migration in `orders`.
2. The staging certificate expires in {days} days.
3. Two support threads have had no answer since yesterday.

| Service | Errors | Change |
|---|--:|--:|
| API | {errors} | -12% |
| Checkout | 3 | +1 |
"""
TASKS = {
    "Renew the domain": {"message": "The domain expires in a week.", "in": "40d"},
    "Clean old branches": {"script": "./prune.sh", "cron": "0 6 1 * *", "tags": ["repo"]},
    "Invoice reminders": {"prompt": "Draft reminders for unpaid invoices.", "cron": "0 9 * * mon"},
    "Dependency audit": {"prompt": "Audit the lockfile.", "cron": "30 6 * * *", "tags": ["repo"]},
    "Weekly update": {
        "prompt": "Write this week's update for customers, from the merged changes.",
        "cron": "0 16 * * fri",
        "hold": "always",
        "deliver": ["newsletter"],
    },
    "Nightly backup": {"script": "./backup.sh", "cron": "0 2 * * *", "tags": ["ops"]},
    "Disk space": {"script": "df -h /", "every": "6h", "tags": ["ops"]},
    "Release watch": {
        "prompt": "Read the release notes, and say what we must change to upgrade.",
        "every": "1h",
        "watchCommand": "./latest.sh",
        "tags": ["repo"],
        "deliver": ["team"],
    },
    "Triage new issues": {"prompt": "Label new issues.", "every": "4h", "tags": ["repo"]},
    "Morning brief": {
        "prompt": "Read the dashboards, the open reviews and the support inbox. "
        "Tell me the three things that matter today.",
        "cron": "0 8 * * *",
        "deliver": ["team"],
        "tags": ["daily"],
    },
}


def live_in(host):
    """Fill a new host's home, and start it. Gives each task's id by its name."""
    host.start()
    for name in ("team", "newsletter"):
        host.call("channel add", name=name, url=f"file://{host.workspace}/{name}")
    soon = (datetime.now(UTC) + HOUR).strftime("%Y-%m-%d %H:30")
    ids = {
        name: host.add(name, **fields, **({"startAt": soon} if "every" in fields else {}))
        for name, fields in TASKS.items()
    }
    host.close()

    async def write():
        ledger = Ledger(str(host.home / "wakeful.db"))
        await ledger.write(lambda tx: _Past(tx, ids).tell())
        await ledger.close()

    with ThreadPoolExecutor(1) as thread:  # Playwright has a loop of its own in this one.
        thread.submit(asyncio.run, write()).result()
    host.start()
    return ids


class _Past:
    def __init__(self, tx, ids):
        self.tx, self.dice = tx, random.Random(7)
        self.tasks = {name: tx.tasks.get(id) for name, id in ids.items()}
        self.now = to_milliseconds(datetime.now(UTC))
        self.down, self.back = self.now - 5.4 * DAY, self.now - 3.9 * DAY

    def tell(self):
        self.tx.uptime.mark(self.now - 60 * DAY, self.down)
        self.tx.uptime.mark(self.back, self.now)
        self.briefs()
        self.backups()
        self.watch()
        self.drafts()
        self.repeat(
            "Disk space",
            6 * HOUR,
            40,
            "Exit status 0.",
            "Root is 61% full, with 182 GB free.",
            unread=False,
        )
        triage = "Labelled **4 new issues**. One looks urgent: sign-in fails with a security key."
        self.repeat("Triage new issues", 4 * HOUR, 50, "Labelled 4 issues.", triage)
        audit = "No known vulnerabilities in 214 packages. Three have minor updates."
        self.repeat("Dependency audit", DAY, 11, "Nothing to fix.", audit, unread=False)
        self.repeat("Clean old branches", 30 * DAY, 3, "Exit status 0.", "")
        self.repeat("Invoice reminders", 7 * DAY, 5, "Drafted 2 reminders.", "")
        self.end("Clean old branches", TaskStatus.STOPPED, None)
        why = "3 runs in a row failed, as the provider refused the key."
        for weeks in (2, 1, 0):
            self.fail(
                self.run("Invoice reminders", self.now - weeks * HOUR - HOUR), "model_error", why
            )
        self.end("Invoice reminders", TaskStatus.BLOCKED, why)
        spent = Charge(day_of(self.now), "task", MODEL, "Morning brief", 171_000, 13_400, 0.71, 0)
        self.tx.spending.add(spent)

    def run(self, name, at, summary=None, output=None, cause=Cause.SCHEDULE):
        task = self.tasks[name]
        run = task.new_run(cause, at, slot=at)
        run.status, run.started_at, run.output = RunStatus.COMPLETED, at, output
        run.finished_at = to_milliseconds(at + self.dice.uniform(18, 52) * SECOND)
        run.result = summary and Result(status="success", summary=summary)
        if task.spec.prompt:
            tokens = self.dice.randrange(9_000, 22_000)
            run.model = MODEL
            run.usage = Usage(input_tokens=tokens, output_tokens=700, cost_usd=tokens * 4e-6)
        self.tx.runs.add(run)
        return run

    def fail(self, run, code, message):
        run.status, run.error = RunStatus.FAILED, Problem(code=code, message=message)
        run.result = run.output = None
        # No verb of the ledger's makes a completed run a failed one.
        self.tx.connection.execute(RUNS.update().filter_by(id=run.id).values(status=run.status))
        self.tx.runs.save(run, was=run.status)

    def slots(self, name, every, count):
        """Oldest first. Those that fell while the host was down are recorded as one span."""
        task = self.tasks[name]
        latest = task.next_slot - ((task.next_slot - self.now) // every + 1) * every
        slots = [latest - n * every for n in reversed(range(count))]
        lost = [at for at in slots if self.down < at < self.back]
        for at in slots:
            if at not in lost:
                yield at
            elif at == lost[0]:
                span = task.new_run(Cause.SCHEDULE, at, slot=at)
                span.status, span.count, span.through = RunStatus.MISSED, len(lost), lost[-1]
                span.error = Problem(code="host_down", message="The host was down or asleep.")
                self.tx.runs.add(span)

    def repeat(self, name, every, count, summary, output, *, unread=True):
        runs = [self.run(name, at, summary, output) for at in self.slots(name, every, count)]
        if output:
            self.tx.news.add("result", runs[-1], runs[-1].finished_at)
        if not unread:
            self.tx.news.mark_read(runs[-1].task_id)
        return runs

    def deliver(self, run, channel, status, reason=None):
        name = self.tx.tasks.get(run.task_id).spec.name
        delivery = Delivery.queued(channel, "result", name, run.output, run.finished_at)
        delivery.task_id, delivery.run_id = run.task_id, run.id
        delivery.end(status, reason, run.finished_at)
        self.tx.deliveries.add(delivery)

    def end(self, name, status, reason):
        lifecycle.finish(self.tasks[name], status, reason)
        self.tx.tasks.save(self.tasks[name])

    def briefs(self):
        summary, task = "Three things need attention today.", self.tasks["Morning brief"]
        runs = [
            self.run("Morning brief", at, summary, BRIEF.format(days=36 - n, errors=60 - n))
            for n, at in enumerate(self.slots("Morning brief", DAY, 28))
        ]
        self.fail(runs[9], "timeout", "It was still working after 30 minutes.")
        last = runs[-1]
        said = [
            ("user", task.spec.prompt),
            ("tool_call", 'fetch {"url": "https://status.example.com/errors.json"}'),
            ("tool", '{"api": 34, "checkout": 3}'),
            ("tool_call", 'shell {"command": "git log --since yesterday --oneline"}'),
            ("tool", "4be1c07 Add the orders migration\n91d20aa Retry failed webhooks"),
            ("assistant", "Errors are down, but the release is held up. I have written the brief."),
        ]
        entries = [Entry(at=last.started_at, role=role, text=text) for role, text in said]
        self.tx.logs.append(last, "default", entries)
        self.deliver(last, "team", DeliveryStatus.SENT)
        self.tx.news.add("result", last, last.finished_at)
        for author, body in [
            ("person", "Leave out the weather from now on."),
            ("agent", "Done. I have noted that, and will keep to the three things."),
        ]:
            at = runs[-3].finished_at
            self.tx.comments.add(
                Comment(task_id=task.id, author=author, body=body, run_id=last.id, created_at=at)
            )

    def backups(self):
        for run in self.repeat("Nightly backup", DAY, 20, "Exit status 0.", "")[-2:]:
            why = "Exit status 1: the backup volume is not mounted."
            run.result = Result(status="failure", summary=why)
            self.tx.runs.save(run, was=RunStatus.COMPLETED)
            self.tx.news.add("trouble", run, run.finished_at)

    def watch(self):
        task, news = self.tasks["Release watch"], "**Version 18.2 is out.** It fixes a crash in "
        news += "index builds that we could hit. Upgrading is safe."
        hour = task.next_slot - HOUR
        stretches = [
            (240, 201, "quiet"),
            (199, 130, "quiet"),
            (129, 94, "missed"),
            (93, 61, "quiet"),
        ]
        stretches += [(60, 58, "error"), (57, 31, "quiet"), (29, 4, "quiet"), (2, 0, "quiet")]
        for first, last, outcome in stretches:
            times = (hour - first * HOUR, hour - last * HOUR, first - last + 1)
            self.tx.checks.add(CheckSpan(task.id, *times, outcome, "unchanged", "No new release."))
        for ago in (200, 30, 3):
            run = self.run(
                "Release watch", hour - ago * HOUR, "Safe to upgrade.", news, Cause.DETECTOR
            )
        self.tx.news.add("result", run, run.finished_at)
        lost = Problem(code="no_answer", message="The server took the message, and never answered.")
        self.deliver(run, "team", DeliveryStatus.UNKNOWN, lost)
        state = task.state
        state.check_count, state.quiet_count, state.last_outcome = 205, 199, "quiet"
        state.last_checked_at, state.last_activated_at = hour, run.scheduled_at
        state.last_reason = Reason(code="unchanged", message="No new release.")
        state.move_checkpoint({"latest": "18.2"}, hour)
        self.tx.tasks.save(task)

    def drafts(self):
        text = "This week: exports are twice as fast, and searches can be shared."
        run = self.repeat("Weekly update", 7 * DAY, 6, "Wrote the update.", text, unread=False)[-1]
        held = Problem(code="hold_always", message="The task holds every result for approval.")
        self.deliver(run, "newsletter", DeliveryStatus.HELD, held)
