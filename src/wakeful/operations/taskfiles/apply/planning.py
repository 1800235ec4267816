"""What an apply would do to each task, all checked, with nothing stored yet."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Any

from wakeful.domain import lifecycle
from wakeful.domain.choices import Origin
from wakeful.domain.ids import agent_id_of
from wakeful.domain.spec import TaskSpec
from wakeful.domain.task import DORMANT, Task, TaskStatus
from wakeful.engine.claiming.batch_edit import Edit, changed_meanwhile, commit_batch
from wakeful.engine.claiming.followers import refuse_cycle
from wakeful.engine.lookup import find_task
from wakeful.errors import WakefulError, msg
from wakeful.ledger.tables.sources import Provenance
from wakeful.ledger.tables.task_batches import Seen, TaskRows, spec_digest
from wakeful.ledger.transaction import Reader, Transaction
from wakeful.operations.declare import Call
from wakeful.operations.taskfiles.apply.difference import difference
from wakeful.operations.taskfiles.apply.gathering import Gathered, refuse_if_any
from wakeful.operations.taskfiles.apply.matching import Match, left_behind, match_files, name_taken
from wakeful.operations.taskfiles.apply.wording import Times, Wording
from wakeful.operations.taskfiles.applying import FieldChange
from wakeful.operations.taskfiles.batches import each, ready, refusal_of
from wakeful.operations.tasks.authoring import make_managed_workspace
from wakeful.sandbox.changes.journal import Journal
from wakeful.sandbox.changes.named import with_links

_PART = 500
_BLANK = TaskSpec(name="")


@dataclass(slots=True)
class Step:
    """What becomes of one file that is new or has changed."""

    match: Match
    task: Task
    """As it will be."""
    times: Times
    is_new: bool = False
    edit: Edit | None = None
    difference: list[FieldChange] = field(default_factory=list)
    schedule: str | None = None
    """In words, once a new task's rows have them: they take long to work out."""

    @property
    def changes(self) -> bool:
        return self.is_new or self.edit is not None


class Plan:
    def __init__(self, call: Call, gathered: Gathered, where: Origin | None) -> None:
        self._call, self.gathered, self._now = call, gathered, call.engine.clock.now()
        self._wording = Wording(call, where, self._now)
        self._ids: dict[str, str] = {}
        self._unchecked: list[Match] | None = None
        self._faults: list[WakefulError] = []
        self.steps: list[Step] = []
        self.gone: list[Provenance] = []
        """What the place gave before and gives no more."""
        self.prunings: dict[str, Edit] = {}
        self.warnings: list[str] = []

    @property
    def unchecked(self) -> int:
        return len(self.gathered.files if self._unchecked is None else self._unchecked)

    async def check_some(self) -> None:
        """A part at a time, so that a caller sees progress and few old tasks are held at once."""
        call, read = self._call, self._call.engine.ledger.read
        if self._unchecked is None:
            self._unchecked = await read(self._match)
        matches, self._unchecked = self._unchecked[:_PART], self._unchecked[_PART:]
        ids = [it.task_id for it in matches if it.known or it.is_foreign]
        seen = await read(lambda tx: tx.task_batches.get(ids))
        steps = await each(call, matches, lambda tx, it: self._step(tx, it, seen))
        for match, step in zip(matches, steps, strict=True):
            old = seen[match.task_id].task.spec if match.task_id in seen else _BLANK
            if isinstance(step, WakefulError):
                self._faults.append(match.file.located(step))
            elif step.changes and (fault := await refusal_of(call, old, step.task.spec)):
                self._faults.append(match.file.located(fault))
            else:
                self.steps.append(step)

    async def conclude(self, *, prune: bool, adopt: bool) -> None:
        read = self._call.engine.ledger.read
        while self._unchecked != []:
            await self.check_some()
        if prune:
            self.prunings = await read(self._prunings)
        refuse_if_any([*self._faults, *self._conflicts(adopt)])
        refuse_if_any(await read(lambda tx: list(self._cycles(tx))))

    def unapproved(self) -> dict[str, str]:
        """Those of the files that would change a task that a confined run may have written."""
        if (journal := Journal(self._call.engine.parts.home)).is_empty:
            return {}
        files = (it.match.file for it in self.steps if it.changes)
        paths = (path for file in files for path in (file.path, *file.included))
        return journal.unapproved(with_links(paths))

    async def store(self, *, prune: bool) -> None:
        new, provenances = await asyncio.to_thread(self._rows)
        written = {(it.source, it.key) for it in provenances}
        replaced = [it.match.known for it in self.steps if it.match.known]
        for known in self.gone:
            if (known.source, known.key) in written or (prune and known.status is None):
                replaced.append(known)
            elif known.task_id in self.prunings:
                replaced.append(known)
                memo = known.memo | {"spec": "", "pruned": known.status}
                provenances.append(replace(known, memo=memo))

        def record(tx: Transaction) -> None:
            ours = {it.task.id for it in self.steps}
            namesakes = tx.task_batches.ids_named(task.spec.name for task, _ in new)
            if not all(map(ours.issuperset, namesakes.values())):
                raise changed_meanwhile()
            tx.sources.forget([*replaced, *provenances])
            tx.sources.add(provenances)

        edits = [*(it.edit for it in self.steps if it.edit), *self.prunings.values()]
        if provenances or replaced:
            await commit_batch(self._call.engine, new, edits, record)

    def _match(self, tx: Reader) -> list[Match]:
        matches, self.gone = match_files(tx, self.gathered)
        self.warnings = left_behind(tx, self.gathered, matches)
        self._ids = {it.key: it.task_id for it in self.gathered.settled}
        self._ids |= {it.name: it.task_id for it in matches}
        return matches

    def _step(self, tx: Reader, match: Match, stored: dict[str, Seen]) -> Step:
        seen, name = stored.get(match.task_id), match.file.choices.after_task
        follows = None if name is None else self._ids.get(name) or find_task(tx, name).id
        spec, times = self._wording.spec_of(tx, match, seen.task.spec if seen else None, follows)
        if seen is None:
            task = lifecycle.create(spec, self._now)
            task.id, task.made_by = match.task_id, self._call.actor
            task.agent_id = agent_id_of(spec.workspace)
            return Step(match, task, times, is_new=True)
        memo, task = match.known.memo if match.known else {}, seen.task
        rule = partial(_bring_in_line, spec, match.file.choices.enabled, memo)
        edit = Edit.of(seen, rule, self._now)
        if (edit.after.spec, edit.after.status) == (task.spec, task.status):
            return Step(match, task, times)
        changes = difference(task, edit.after, self._call.engine.parts.mask)
        return Step(match, edit.after, times, edit=edit, difference=changes)

    def _conflicts(self, adopt: bool) -> Iterator[WakefulError]:
        for step in self.steps:
            match = step.match
            if match.is_foreign and not adopt and (step.changes or match.known):
                whose = f"from {match.known.source}" if match.known else "which no file made"
                by = f"{match.task_id}, {whose}"
                yield name_taken(match, by, "take that task over with --adopt")
            elif step.task.spec.after_task in self.prunings:
                name = match.file.choices.after_task
                why = msg(
                    "It follows {name!r}, which would be pruned. Change or remove {--after-task}.",
                    name=name,
                )
                yield match.file.located(WakefulError("task_not_found", why))

    def _cycles(self, tx: Reader) -> Iterator[WakefulError]:
        planned = {it.task.id: it.task for it in self.steps}
        for step in self.steps:
            followed = step.task.spec.after_task
            if followed and (earlier := planned.get(followed) or tx.tasks.get(followed)):
                try:
                    refuse_cycle(tx, step.task.id, earlier, planned)
                except WakefulError as error:
                    yield step.match.file.located(error)

    def _prunings(self, tx: Reader) -> dict[str, Edit]:
        ids = (it.task_id for it in self.gone if it.status is not TaskStatus.ARCHIVED)
        found = tx.task_batches.get(ids)
        return {key: Edit.of(seen, lifecycle.archive, self._now) for key, seen in found.items()}

    def _rows(self) -> tuple[list[tuple[Task, TaskRows]], list[Provenance]]:
        new, provenances, now = [], [], self._call.engine.clock.now()
        for step in self.steps:
            file, task = step.match.file, step.task
            if step.is_new:
                try:
                    new.append((task, ready(self._call, task, now, enable=file.choices.enabled)))
                except WakefulError:
                    why = msg("Its time passed while the files were checked. Give a later one.")
                    raise file.located(WakefulError("time_in_past", why)) from None
                step.schedule = new[-1][1].change["schedule"]
            elif step.edit:
                make_managed_workspace(self._call, task)
            # One that depends on another file or task is never taken as settled.
            stands_alone = not file.included and not task.spec.after_task
            memo = {
                "text": self.gathered.digests[file.path],
                "spec": spec_digest(task.spec) if stands_alone else "",
                "enabled": file.choices.enabled,
                "times": step.times,
                "names_workspace": file.choices.workspace is not None,
            }
            provenances.append(Provenance(file.path, task.spec.name, task.id, memo))
        return new, provenances


def _bring_in_line(
    spec: TaskSpec, enabled: bool, memo: dict[str, Any], task: Task, now: datetime
) -> None:
    """`enabled` acts when it changes, so that a task which its owner stopped stays stopped."""
    is_moved = spec.at is not None and spec.at != task.spec.at
    was_enabled, pruned = memo.get("enabled"), memo.get("pruned")
    if not enabled and was_enabled is not False:
        lifecycle.stop(task, now)
    if spec != task.spec:
        task.agent_id = agent_id_of(spec.workspace)
        lifecycle.revise(task, spec, now)
    if pruned and task.status is TaskStatus.ARCHIVED:
        was = TaskStatus(pruned)
        task.status = was if was in (TaskStatus.TODO, TaskStatus.DONE) else TaskStatus.STOPPED
        if enabled and was in (TaskStatus.RUNNING, TaskStatus.BLOCKED):
            with suppress(WakefulError):  # Its time passed while it was away.
                lifecycle.enable(task, now)
    if enabled and was_enabled is False and task.status in DORMANT:
        lifecycle.enable(task, now)
    elif enabled and is_moved and task.status is TaskStatus.DONE:
        lifecycle.rerun(task, now)
