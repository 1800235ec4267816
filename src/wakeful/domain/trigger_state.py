"""What a task remembers between checks: its checkpoint, its health and its pending activation."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from wakeful.domain.trigger import CheckFailed, Checkpoint
from wakeful.domain.types import Instant, Model, Problem
from wakeful.domain.verdict import PROTOCOL_VERSION, Evidence, Reason, Verdict

CheckOutcome = Literal["quiet", "activate", "deduplicated", "error"]

FAILURES_TO_BLOCK = 5
RECHECK = timedelta(hours=1)
_FIRST_BACKOFF = timedelta(minutes=5)
_IDS_KEPT = 128
_READING_KEPT = 500


class CheckError(Model):
    code: str
    message: str
    occurred_at: Instant
    exit_code: int | None
    signal: str | None
    timed_out: bool
    stderr_tail: str


class SettledEvent(Model):
    id: str
    settled_at: Instant


class Activation(Evidence):
    run_id: str | None = None
    """The latest run that was given it."""


class Reading(Model):
    """The start of the text that a watch last read, to show that it reads the right thing."""

    text: str
    cut: bool
    read_at: Instant
    error: Problem | None = None
    """Why the first reading, when the watch was added, failed. Later ones set `last_error`."""


class TriggerState(Model):
    protocol_version: int = PROTOCOL_VERSION
    checkpoint: dict[str, Any] | None = None
    checkpoint_revision: int = 0
    checkpoint_updated_at: Instant | None = None
    check_count: int = 0
    quiet_count: int = 0
    """Checks that woke nothing because there was no news."""
    last_checked_at: Instant | None = None
    last_outcome: CheckOutcome | None = None
    last_reason: Reason | None = None
    last_reading: Reading | None = None
    last_activated_at: Instant | None = None
    last_activation_event_id: str | None = None
    consecutive_failures: int = 0
    lasting_failures: int = 0
    """The consecutive failures that were not the network's fault. Only these block a task."""
    failing_since: Instant | None = None
    backoff_until: Instant | None = None
    last_error: CheckError | None = None
    pending_activation: Activation | None = None
    recent_event_ids: list[SettledEvent] = []

    @property
    def as_checkpoint(self) -> Checkpoint:
        return Checkpoint(
            revision=self.checkpoint_revision,
            value=self.checkpoint,
            updated_at=self.checkpoint_updated_at,
        )

    def move_checkpoint(self, value: dict[str, Any] | None, now: datetime) -> None:
        self.checkpoint, self.checkpoint_updated_at = value, now
        self.checkpoint_revision += 1

    def note_reading(self, text: str | None, now: datetime) -> None:
        """Keep the start of `text`. None means that the watch had no need to read again."""
        if text is not None:
            is_cut = len(text) > _READING_KEPT
            self.last_reading = Reading(text=text[:_READING_KEPT], cut=is_cut, read_at=now)
        elif self.last_reading and self.last_reading.error:
            self.last_reading = None

    def heal(self) -> None:
        self.consecutive_failures = self.lasting_failures = 0
        self.failing_since = self.backoff_until = self.last_error = None

    def accept(self, verdict: Verdict, now: datetime) -> CheckOutcome:
        self.heal()
        if verdict.moves_checkpoint:
            self.move_checkpoint(verdict.next_checkpoint, now)
        self.last_reason = verdict.reason
        evidence = evidence_of(verdict, now)
        if evidence is None or any(seen.id == evidence.event_id for seen in self.recent_event_ids):
            self.quiet_count += 1
            return self._checked("deduplicated" if evidence else "quiet", now)
        self.pending_activation, self.last_activated_at = Activation(**dict(evidence)), now
        return self._checked("activate", now)

    def fail(self, failure: CheckFailed, now: datetime) -> CheckOutcome:
        self.consecutive_failures += 1
        self.failing_since = self.failing_since or now
        self.lasting_failures += not failure.passing
        doublings = 0 if failure.passing else min(self.lasting_failures - 1, 4)
        asked = timedelta(seconds=failure.retry_after or 0)
        self.backoff_until = now + max(min(_FIRST_BACKOFF * 2**doublings, RECHECK), asked)
        told = {name: getattr(failure, name, now) for name in CheckError.model_fields}
        self.last_error = CheckError(**told)
        return self._checked("error", now)

    def settle_pending(self, now: datetime) -> None:
        if self.pending_activation is not None:
            event = self.last_activation_event_id = self.pending_activation.event_id
            settled = [*self.recent_event_ids, SettledEvent(id=event, settled_at=now)]
            self.pending_activation, self.recent_event_ids = None, settled[-_IDS_KEPT:]

    def _checked(self, outcome: CheckOutcome, now: datetime) -> CheckOutcome:
        self.check_count += 1
        self.last_checked_at, self.last_outcome = now, outcome
        return outcome


def evidence_of(verdict: Verdict, now: datetime) -> Evidence | None:
    if verdict.event is None or verdict.handoff is None:
        return None
    return Evidence(
        event_id=verdict.event.id,
        event_kind=verdict.event.kind,
        occurred_at=verdict.event.occurred_at,
        detected_at=now,
        reason_code=verdict.reason.code,
        handoff=verdict.handoff,
    )


@dataclass
class CheckSpan:
    """Consecutive slots of a checked task that made no run, all for the same reason."""

    task_id: str
    first: datetime
    through: datetime
    count: int
    outcome: str
    """quiet, deduplicated, error, skipped or missed."""
    code: str
    message: str
