"""One request to `apply`, from its files to its reply."""

import asyncio
import socket
from collections import Counter
from typing import get_args

from wakeful.domain.choices import Origin
from wakeful.errors import WakefulError
from wakeful.operations.callers.local_files import absolute_path, is_local, local_path
from wakeful.operations.declare import Call
from wakeful.operations.taskfiles.apply.gathering import Gathered, refuse_if_any
from wakeful.operations.taskfiles.apply.planning import Plan
from wakeful.operations.taskfiles.apply.reporting import report
from wakeful.operations.taskfiles.apply.uploads import put_aside, take_up
from wakeful.operations.taskfiles.applying import Action, Applied, AppliedTask, Apply
from wakeful.operations.tasks.receipt import warnings_about
from wakeful.operations.tasks.views import Surroundings
from wakeful.taskfiles import finding

_MOST_ADVISED = 50  # Looking for what would block a task takes several milliseconds.


async def apply_files(call: Call, given: Apply) -> Applied:
    plan = await _plan_so_far(call, given)
    gathered = plan.gathered
    reply = Applied(path=gathered.place, dry_run=given.dry_run)
    if given.more:
        if given.files == {}:
            await plan.check_some()
        reply.upload, reply.unchecked = put_aside(plan), plan.unchecked
        return reply
    if not (gathered.files or gathered.settled or gathered.faults or given.allow_empty):
        raise WakefulError(
            "no_task_files",
            "{place} has no task file: a *.md that starts with front matter. Check the path. To "
            "prune all that came from there, add --prune --allow-empty.",
            place=gathered.place,
        )
    await plan.conclude(prune=given.prune, adopt=given.adopt)
    doubts = [] if given.approve else await asyncio.to_thread(_doubts, plan)
    if not given.dry_run:
        refuse_if_any(doubts)
        await plan.store(prune=given.prune)
    mask = call.engine.parts.mask
    reply.items = await asyncio.to_thread(report, plan, mask, dry_run=given.dry_run)
    counts = Counter(it.action for it in reply.items)
    reply.counts = {action: counts[action] for action in get_args(Action)}
    reply.changed = not given.dry_run and any(counts[it] for it in ("create", "update", "prune"))
    reply.ignored = gathered.ignored
    reply.warnings = [*(it.message for it in doubts), *plan.warnings]
    if given.files is None and given.upload is None:  # Else only the caller can see the folder.
        reply.warnings += await asyncio.to_thread(finding.yaml_warnings, gathered.place)
    await _advise(call, plan, reply.items)
    return reply


async def _plan_so_far(call: Call, given: Apply) -> Plan:
    if given.files is None:
        path = local_path(call, given.origin, given.path)
        place = await asyncio.to_thread(finding.place_of, path, may_be_gone=given.allow_empty)
    else:
        place = absolute_path(given.path).rstrip("/") or "/"
    if given.upload is not None:
        plan = take_up(given.upload, place, call.actor)
        if given.files == {}:
            return plan
        gathered = plan.gathered
    else:
        earlier = await call.engine.ledger.read(lambda tx: tx.sources.below(place))
        gathered = Gathered(place, call.actor, is_local(call, given.origin), {})
        for known in (it for it in earlier if finding.covers(place, it.source)):
            gathered.known.setdefault(known.source, []).append(known)

    def add() -> None:
        sent = None if given.files is None else [given.files]
        for texts in sent or finding.read_files(finding.find_files(place)):
            gathered.add(texts)

    await asyncio.to_thread(add)
    here = Origin(machine=socket.gethostname()) if gathered.is_local else None
    return Plan(call, gathered, given.origin or here)


def _doubts(plan: Plan) -> list[WakefulError]:
    return [
        WakefulError(
            "file_unapproved",
            "{path}: The sandboxed run {run_id} may have written it. Read the difference with "
            "--dry-run, and then add --approve.",
            path=path,
            run_id=run_id,
        )
        for path, run_id in plan.unapproved().items()
    ]


async def _advise(call: Call, plan: Plan, items: list[AppliedTask]) -> None:
    """What the receipt of `task add` would warn of."""
    engine = call.engine
    changed = [it for it in plan.steps if it.changes][:_MOST_ADVISED]
    tasks = {it.match.file.path: it.task for it in changed}
    around = await engine.ledger.read(
        lambda tx: Surroundings.read(tx, list(tasks.values()), engine.clock.now())
    )
    for item in items:
        if item.action in ("create", "update") and (task := tasks.get(item.file)):
            item.warnings = await warnings_about(engine, task, around, is_new=True)
