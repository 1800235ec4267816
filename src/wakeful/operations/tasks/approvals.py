"""Letting a task use files that a confined run has changed."""

import asyncio
import os
from typing import Annotated

from pydantic import Field

from wakeful.config.home import Home
from wakeful.domain.session import with_defaults
from wakeful.domain.task import Task
from wakeful.domain.types import Model, option
from wakeful.engine.lookup import find_task
from wakeful.engine.preparing.preflight import Preflight
from wakeful.operations.declare import Call, operation
from wakeful.operations.tasks.receipt import Receipts, TaskReply
from wakeful.operations.tasks.views import NamedTask
from wakeful.sandbox.changes.held import MOST_MARKS, DataMarks, can_be_data
from wakeful.sandbox.changes.journal import Journal
from wakeful.sandbox.changes.visible import visible

_Path = Annotated[str, Field(max_length=4096, pattern=r"^[^\x00]+$")]


class Approve(NamedTask):
    data: list[_Path] = option(
        "Instead, mark a file or a pattern as data: this task may use it after any change.",
        "PATH",
        default=[],
        style="paths",
        max_length=MOST_MARKS,
    )
    not_data: list[_Path] = option(
        "Remove such a mark.", "PATH", default=[], style="paths", max_length=MOST_MARKS
    )


class HeldFile(Model):
    path: str
    run_id: str
    """Or the check that may have changed it."""
    can_be_data: bool


class Approvals(Model):
    task_id: str
    held: list[HeldFile]
    data: list[str]


@operation(
    "task approve",
    "wakeful task approve nightly-build",
    fails=("task_not_found", "path_invalid", "mark_not_found"),
    admin_only=True,
)
async def approve(
    call: Call, given: Approve, home: Home, preflight: Preflight, receipts: Receipts
) -> TaskReply:
    """Let a task's unconfined commands use the files that a confined run changed."""
    task = await call.read(lambda tx: find_task(tx, given.id))
    if given.data or given.not_data:
        add, remove = (
            [os.path.join(task.spec.workspace, it) for it in paths]
            for paths in (given.data, given.not_data)
        )
        changed = await asyncio.to_thread(DataMarks(home, task.id).change, add, remove)
        return await receipts.reply("approve", task, changed=changed)
    for path in (held := await _held(call, preflight, task)):
        await asyncio.to_thread(Journal(home).approve, path)
    return await receipts.reply("approve", task, changed=bool(held))


@operation(
    "task approvals", "wakeful task approvals nightly-build", reads=True, fails=("task_not_found",)
)
async def approvals(call: Call, given: NamedTask, home: Home, preflight: Preflight) -> Approvals:
    """List the files that wait for `task approve`, and those that are marked as data."""
    task = await call.read(lambda tx: find_task(tx, given.id))
    held = await _held(call, preflight, task)

    def describe() -> Approvals:
        files = [
            HeldFile(
                path=visible(path),
                run_id=by.partition(".")[0],
                can_be_data=can_be_data(path) and visible(path) == path,
            )
            for path, by in held.items()
        ]
        marks = DataMarks(home, task.id).all()
        return Approvals(task_id=task.id, held=files, data=marks)

    return await asyncio.to_thread(describe)


async def _held(call: Call, preflight: Preflight, task: Task) -> dict[str, str]:
    agent = await call.read(lambda tx: tx.agents.get(task.agent_id))
    spec = with_defaults(task.spec, agent)
    return (await asyncio.to_thread(preflight.for_check, spec, task)).held
