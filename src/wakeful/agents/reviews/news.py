"""What a review has not read yet, cut to what one run is shown."""

from dataclasses import dataclass
from datetime import datetime

from wakeful.domain.evidence import Evidence
from wakeful.domain.review import RECENT, REVIEWS
from wakeful.domain.run import Run
from wakeful.domain.spec import DEFAULT_PROFILE
from wakeful.domain.task import Task
from wakeful.domain.thing import LinkKind
from wakeful.domain.times import format_time
from wakeful.domain.verdict import Handoff
from wakeful.ledger.tables.logs import SPOKEN, StoredEntry
from wakeful.ledger.tables.reviews import Unread
from wakeful.ledger.transaction import Reader

_MOST_ENTRIES = 200
_SHORTEST_ENTRY = 120
_ROLES = {"self": (*SPOKEN, "tool_call", "tool", "note"), "things": SPOKEN}


@dataclass(frozen=True)
class Item:
    kind: LinkKind
    id: str
    title: str
    text: str
    at: datetime
    through: int = 0
    """A session's latest entry."""

    def as_evidence(self, now: datetime) -> Evidence:
        return Evidence(
            event_id=self.id,
            event_kind=self.kind,
            occurred_at=format_time(self.at),
            detected_at=now,
            reason_code="unreviewed",
            handoff=Handoff(summary=self.title, text=self.text),
        )


def unread(tx: Reader, task: Task, now: datetime) -> tuple[list[str], list[Unread]]:
    """The records and the sessions that one run takes."""
    most = REVIEWS[task.spec.review or ""].most_items
    # Records belong to no profile, and feeding them to every one would join the profiles up.
    files_records = (task.spec.review, task.spec.profile) == ("things", DEFAULT_PROFILE)
    records = tx.reviews.unread_records(task, now, most // 2) if files_records else []
    return records, tx.reviews.unread_sessions(task, now, most - len(records))


def read_news(tx: Reader, task: Task, now: datetime) -> list[Item]:
    kind = task.spec.review or ""
    room, (record_ids, sessions) = REVIEWS[kind].room, unread(tx, task, now)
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
    """Both ends stay: an error is usually at the last."""
    return text if len(text) <= room else f"{text[: room // 2]} […] {text[5 - room // 2 :]}"
