"""The check and the run of a built-in review. All else about it is as for any task."""

import time
from contextlib import suppress
from dataclasses import replace

from wakeful.activation.check import Checked
from wakeful.agents.reviews.news import read_news, unread
from wakeful.domain.run import Outcome, Result, RunStatus
from wakeful.domain.task import Task
from wakeful.domain.times import format_time
from wakeful.domain.types import new_id
from wakeful.domain.verdict import Event, Handoff, Reason, Verdict
from wakeful.engine.parts import Parts
from wakeful.errors import WakefulError
from wakeful.runtimes.protocol import Job

_NOTHING_NEW = "Nothing new to review"


async def check_for_news(parts: Parts, task: Task) -> Checked:
    # The id is new each time, so that what a failed run left unread is not taken for a repeat.
    check_id, now, began = new_id("review"), parts.clock.now(), time.monotonic()
    records, sessions = await parts.ledger.read(lambda tx: unread(tx, task, now))
    verdict = Verdict(decision="quiet", reason=Reason(code="unchanged", message=_NOTHING_NEW))
    if count := len(records) + len(sessions):
        verdict = Verdict(
            decision="activate",
            reason=Reason(code="unreviewed", message=f"{count} to review"),
            event=Event(id=check_id, kind="review", occurred_at=format_time(now)),
            handoff=Handoff(summary=f"{count} to review"),
        )
    return Checked(verdict, check_id, round((time.monotonic() - began) * 1000), None, "")


async def review(parts: Parts, task: Task, job: Job) -> Outcome:
    """It finds its news itself, so that a run by hand or a retry has the same limits."""
    from wakeful.agents.reviews.filing import Filing
    from wakeful.agents.reviews.learning import Learning

    ledger, clock = parts.ledger, parts.clock
    if not (news := await ledger.read(lambda tx: read_news(tx, task, job.now))):
        return Outcome(RunStatus.COMPLETED, Result(status="success", summary=_NOTHING_NEW))
    kind = Learning if task.spec.review == "self" else Filing
    desk = kind(parts.home, ledger, clock.now, job.mask, task, job.run.id, news)
    limit = f"This run may make {desk.most_changes} changes."
    told = "\n\n".join([job.briefing.current, limit, job.mask(await ledger.read(desk.background))])
    outcome = await parts.runtimes[job.spec.runtime].run(
        replace(
            job,
            # A secret may have been stored since a transcript was.
            evidence=[replace(it, text=job.mask(it.text)).as_evidence(job.now) for it in news],
            briefing=replace(job.briefing, current=told.strip()),
            host_tools=desk.tools(),
        )
    )
    with suppress(WakefulError, OSError):  # The fleet says so, and tries again.
        await parts.company.share_files()  # So that any host can undo what it changed.
    if outcome.result is not None and outcome.result.status == "success":
        through = {item.id: item.through for item in news}
        await ledger.write(lambda tx: tx.reviews.mark_read(task.id, through, clock.now()))
    return outcome
