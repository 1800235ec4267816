"""A built-in review is an ordinary task, with this watch and this runtime."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from wakeful.activation.check import Check
from wakeful.config.home import Home
from wakeful.domain.review import RECENT, REVIEWS
from wakeful.domain.run import Outcome, Result, Run, RunStatus
from wakeful.domain.spec import DEFAULT_PROFILE
from wakeful.domain.task import Task
from wakeful.domain.thing import LinkKind
from wakeful.domain.times import format_time
from wakeful.domain.types import new_id
from wakeful.domain.verdict import Event, Evidence, Handoff, Reason, Verdict
from wakeful.errors import WakefulError
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.tables.logs import SPOKEN, StoredEntry
from wakeful.ledger.tables.reviews import Unread
from wakeful.ledger.transaction import Reader
from wakeful.runtimes.protocol import Job
from wakeful.runtimes.registry import Runtimes

_NOTHING_NEW = "Nothing new to review"
_MOST_ENTRIES = 200
_SHORTEST_ENTRY = 120
_ROLES = {"self": (*SPOKEN, "tool_call", "tool", "note"), "things": SPOKEN}


@dataclass(frozen=True)
class Item:
    """An unread session or record, cut to the length that one run is shown."""

    kind: LinkKind
    id: str
    title: str
    text: str
    at: datetime
    through: int = 0
    """The id of a session's latest entry."""

    def as_evidence(self, now: datetime) -> Evidence:
        return Evidence(
            event_id=self.id,
            event_kind=self.kind,
            occurred_at=format_time(self.at),
            detected_at=now,
            reason_code="unreviewed",
            handoff=Handoff(summary=self.title, text=self.text),
        )


@dataclass
class ReviewWatch:
    """Starts a review only when there is something that it has not read."""

    ledger: Ledger

    async def check(self, check: Check) -> Verdict:
        def count_unread(tx: Reader) -> int:
            task = tx.tasks.get(check.task_id)
            records, sessions = _unread(tx, task, check.checked_at) if task else ([], [])
            return len(records) + len(sessions)

        if not (count := await self.ledger.read(count_unread)):
            return Verdict(decision="quiet", reason=Reason(code="unchanged", message=_NOTHING_NEW))
        # The id is new each time, so that what a failed run left unread is not taken for a repeat.
        event = Event(id=new_id("review"), kind="review", occurred_at=format_time(check.checked_at))
        return Verdict(
            decision="activate",
            reason=Reason(code="unreviewed", message=f"{count} to review"),
            event=event,
            handoff=Handoff(summary=f"{count} to review"),
        )


@dataclass
class ReviewRuntime:
    """Runs the task's own runtime with the review's evidence and tools."""

    home: Home
    ledger: Ledger
    runtimes: Runtimes
    now: Callable[[], datetime]
    share_files: Callable[[], Awaitable[None]]

    async def run(self, job: Job) -> Outcome:
        """It looks up what is unread itself, so that a retry or a run by hand has its limits."""
        from wakeful.agents.reviews.changes import SelfReviewTools, ThingsReviewTools

        ledger, runtime = self.ledger, self.runtimes[job.spec.runtime]
        if (task := await ledger.read(lambda tx: tx.tasks.get(job.run.task_id or ""))) is None:
            return await runtime.run(job)
        if not (items := await ledger.read(lambda tx: _read_items(tx, task, job.now))):
            return Outcome(RunStatus.COMPLETED, Result(status="success", summary=_NOTHING_NEW))
        kind = SelfReviewTools if task.spec.review == "self" else ThingsReviewTools
        texts = {item.id: item.text for item in items}
        tools = kind(self.home, ledger, self.now, job.mask, task, job.run.id, texts)
        limit = f"This run may make {tools.most_changes} changes."
        told = "\n\n".join(
            [job.briefing.current, limit, job.mask(await ledger.read(tools.background))]
        )
        outcome = await runtime.run(
            replace(
                job,
                # A secret may have been stored since a transcript was.
                evidence=[replace(it, text=job.mask(it.text)).as_evidence(job.now) for it in items],
                briefing=replace(job.briefing, current=told.strip()),
                host_tools=tools.tools(),
            )
        )
        with suppress(WakefulError, OSError):  # The fleet says so, and tries again.
            await self.share_files()  # So that any host can undo what it changed.
        if outcome.result is not None and outcome.result.status == "success":
            through = {item.id: item.through for item in items}
            await ledger.write(lambda tx: tx.reviews.mark_read(task.id, through, self.now()))
        return outcome


def _unread(tx: Reader, task: Task, now: datetime) -> tuple[list[str], list[Unread]]:
    """The ids of the unread records, and the unread sessions, as many as one run takes."""
    most = REVIEWS[task.spec.review or ""].most_items
    # Records belong to no profile, and feeding them to every one would join the profiles up.
    files_records = (task.spec.review, task.spec.profile) == ("things", DEFAULT_PROFILE)
    records = tx.reviews.unread_records(task, now, most // 2) if files_records else []
    return records, tx.reviews.unread_sessions(task, now, most - len(records))


def _read_items(tx: Reader, task: Task, now: datetime) -> list[Item]:
    kind = task.spec.review or ""
    room, (record_ids, sessions) = REVIEWS[kind].room, _unread(tx, task, now)
    items = [
        Item("record", it.id, " ".join(["Record", *it.tags]), _cut(it.words, room), it.created_at)
        for it in filter(None, map(tx.records.get, record_ids))
    ]
    titles = tx.sessions.titles([it.id for it in sessions])
    for session in sessions:
        [last] = tx.logs.before(session.id, None, 1, None)
        entries = [
            it
            for it in reversed(tx.logs.before(session.id, None, _MOST_ENTRIES, _ROLES[kind]))
            if it.id > session.after and it.at >= now - RECENT
        ]
        text = _transcript(tx, entries, room)
        items.append(Item("session", session.id, titles[session.id], text, last.at, last.id))
    return items


def _transcript(tx: Reader, entries: list[StoredEntry], room: int) -> str:
    said: list[tuple[str, str]] = []
    for entry, following in zip(entries, [*entries[1:], None], strict=False):
        said.append((entry.role, entry.text))
        ends_run = following is None or following.run_id != entry.run_id
        if ends_run and (run := tx.runs.get(entry.run_id or "")):
            said.append(("ending", _ending(run)))
    # The longest entries give way first, so that a huge result hides no small failure.
    share = room
    while share > _SHORTEST_ENTRY and sum(min(len(text), share) + 12 for _, text in said) > room:
        share = share * 3 // 4
    lines = (f"{role}: {' '.join(_cut(text, share).split())}" for role, text in said)
    return _cut("\n".join(lines), room)  # One line each, so that no text can pose as the user.


def _ending(run: Run) -> str:
    if run.error is not None:
        return f"{run.status}, {run.error.code}. {run.error.message}"
    return f"{run.result.status}. {run.result.summary}" if run.result else run.status


def _cut(text: str, room: int) -> str:
    """Cut out the middle, since an error is usually at the end."""
    return text if len(text) <= room else f"{text[: room // 2]} […] {text[5 - room // 2 :]}"
