"""A plan, as the difference that its caller reads."""

from typing import Any

from wakeful.config.masking import Masker
from wakeful.domain.task import TaskStatus
from wakeful.ledger.tables.sources import Provenance
from wakeful.operations.taskfiles.apply.difference import difference
from wakeful.operations.taskfiles.apply.planning import Plan, Step
from wakeful.operations.taskfiles.applying import Action, AppliedTask

_LEFT_AS_IT_IS = {
    TaskStatus.TODO: "It is not enabled. `wakeful task run` enables it.",
    TaskStatus.STOPPED: "It stays stopped, until `wakeful task start`.",
    TaskStatus.BLOCKED: "It is blocked. `wakeful task get` says why.",
    TaskStatus.DONE: "It has finished. `wakeful task rerun` re-arms it.",
    TaskStatus.ARCHIVED: "It stays archived, until `wakeful task rerun`.",
}
_STARTED_BY_HAND = "It was enabled by hand, and stays so until `wakeful task stop`."


def report(plan: Plan, mask: Masker, *, dry_run: bool) -> list[AppliedTask]:
    deleted = {it.key for it in plan.gone if it.status is None}
    items = [_of_step(it, mask, deleted, dry_run) for it in plan.steps]
    for known in plan.gathered.settled:
        items.append(_of_known(known, "unchanged", _standing(known.status, known.memo["enabled"])))
    for known in plan.gone:
        if known.task_id in plan.prunings:
            items.append(_of_known(known, "prune", "It is archived, with its history."))
            items[-1].status = TaskStatus.ARCHIVED
        elif known.status not in (None, TaskStatus.ARCHIVED):
            items.append(_of_known(known, "orphan", "Its file is gone. --prune archives it."))
    return sorted(items, key=lambda it: it.file)


def _of_known(known: Provenance, action: Action, note: str | None) -> AppliedTask:
    assert known.status is not None
    where: dict[str, Any] = {"id": known.task_id, "name": known.key, "file": known.source}
    return AppliedTask(**where, action=action, status=known.status, notes=[note] if note else [])


def _of_step(step: Step, mask: Masker, deleted: set[str], dry_run: bool) -> AppliedTask:
    match, task, enabled = step.match, step.task, step.match.file.choices.enabled
    item = AppliedTask(
        id=None if dry_run and step.is_new else task.id,
        name=match.name,
        file=match.file.path,
        action="update" if step.edit else "unchanged",
        status=task.status,
    )
    if step.is_new:
        item.schedule = step.schedule or task.schedule.describe()
        item.action, item.status = "create", TaskStatus.RUNNING if enabled else TaskStatus.TODO
        item.changes = difference(None, task, mask) if dry_run else []
        item.notes += ["It was deleted, but its file is still there."] * (match.name in deleted)
        return item
    item.changes = step.difference
    if match.is_foreign:
        item.notes.append("It belongs to this file from now on.")
    item.notes += filter(None, [_standing(task.status, enabled)])
    return item


def _standing(status: TaskStatus | None, enabled: bool) -> str | None:
    if enabled:
        return _LEFT_AS_IT_IS.get(status) if status else None
    return _STARTED_BY_HAND if status is TaskStatus.RUNNING else None
