"""Enabling, stopping and ending tasks, and approving the changed files that block them."""

import asyncio
import os
from copy import copy
from datetime import datetime
from typing import Annotated

from pydantic import Field

from wakeful.config.home import Home
from wakeful.domain import lifecycle
from wakeful.domain.session import with_defaults
from wakeful.domain.task import Task
from wakeful.domain.times import parse_time
from wakeful.domain.types import Duration, Model, Short, option
from wakeful.domain.visible import visible
from wakeful.engine.commands import Commands
from wakeful.engine.deleting import Deleter
from wakeful.engine.lookup import find_task
from wakeful.engine.preparing.preflight import Preflight
from wakeful.engine.transitions import edit, snooze
from wakeful.errors import WakefulError, msg
from wakeful.operations.callers.from_chat import owner_in_chat
from wakeful.operations.declare import Call, operation
from wakeful.operations.tasks.receipt import Receipts, TaskReply
from wakeful.operations.tasks.views import NamedTask
from wakeful.sandbox.changes.held import MOST_MARKS, DataMarks, can_be_data
from wakeful.sandbox.changes.journal import Journal

_CANNOT_ENABLE = ("task_state_invalid", "time_in_past", "task_ended")
_Path = Annotated[str, Field(max_length=4096, pattern=r"^[^\x00]+$")]


class Exit(Model):
    reason: str = option(
        "Why the task is over.", "TEXT", default=..., min_length=1, max_length=2000
    )


class Snooze(NamedTask):
    for_: Duration | None = option("How long, from now.", "DURATION", alias="for")
    until: Short | None = option("Or until this time, in the task's zone.", "TIME")


class ApproveFiles(NamedTask):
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


@operation("task run", "backup", fails=_CANNOT_ENABLE, on_task="manages", enables=True)
async def run(call: Call, given: NamedTask, commands: Commands, receipts: Receipts) -> TaskReply:
    """Enable a task's schedule.

    This executes nothing by itself; `task run-now` does. Repeating it changes nothing.
    """
    return await receipts.after("run", await commands.change(given.id, lifecycle.enable))


@operation("task stop", "backup", on_task="manages")
async def stop(call: Call, given: NamedTask, commands: Commands, receipts: Receipts) -> TaskReply:
    """Stop a task's schedule, and end its live run.

    Stopped time is not caught up.
    """
    return await receipts.after("stop", await commands.halt(given.id, lifecycle.stop))


@operation("task start", "backup", fails=_CANNOT_ENABLE, on_task="manages", enables=True)
async def start(call: Call, given: NamedTask, commands: Commands, receipts: Receipts) -> TaskReply:
    """Resume a stopped or snoozed task, at the times it had before."""
    return await receipts.after("start", await commands.edit(given.id, snooze.start))


@operation(
    "task snooze",
    "backup --for 2h",
    fails=(*_CANNOT_ENABLE, "time_invalid"),
    on_task="manages",
    enables=True,  # It can shorten a snooze, and give a reminder again.
)
async def snooze_task(
    call: Call, given: Snooze, commands: Commands, receipts: Receipts
) -> TaskReply:
    """Pause one task until a time, or until `task start`.

    Its slots are recorded as skipped, and its events wait. A one-off or a reminder is put off to
    the end instead, and a one-off reminder that has been given is given again.
    """
    if (given.for_ is None) == (given.until is None):
        raise WakefulError("input_invalid", msg("Give either {--for} or {--until}."))

    def until(task: Task) -> datetime:
        if given.for_ is not None:
            return call.now() + given.for_
        asker = owner_in_chat(call.run)
        return parse_time(given.until or "", asker.tz if asker else task.spec.tz, call.now())

    return await receipts.after("snooze", await commands.snooze(given.id, until))


@operation("task rerun", "backup", fails=("task_ended",), on_task="manages", enables=True)
async def rerun(call: Call, given: NamedTask, commands: Commands, receipts: Receipts) -> TaskReply:
    """Re-arm a finished, blocked or archived task.

    Its count of executions starts again, and a one-off whose time has passed fires now.
    """
    return await receipts.after("rerun", await commands.edit(given.id, edit.rerun))


@operation("task archive", "backup", on_task="manages", admin_only=True)
async def archive(
    call: Call, given: NamedTask, commands: Commands, receipts: Receipts
) -> TaskReply:
    """Stop a task and hide it from lists, keeping its history.

    `task rerun` brings it back.
    """
    return await receipts.after("archive", await commands.halt(given.id, lifecycle.archive))


@operation(
    "task delete",
    "backup --yes",
    confirm="Delete the task {id}, its history and any results not yet sent?",
    admin_only=True,
    slow=True,
)
async def delete(call: Call, given: NamedTask, deleter: Deleter, receipts: Receipts) -> TaskReply:
    """Delete a task, its history and its unsent results, for good.

    A live run is ended first. The workspace is never touched. A long history takes a while, and
    its deletion goes on if this command or the host is interrupted.
    """
    reply = await receipts.reply("delete", await deleter.delete_task(given.id), changed=True)
    reply.receipt.status_meaning = "Deleted, with its history. Its workspace is untouched."
    return reply


@operation(
    "task exit",
    '--reason "The release is out"',
    fails=("not_in_run", "exit_not_allowed"),
    for_runs=True,
)
async def exit_task(call: Call, given: Exit, commands: Commands, receipts: Receipts) -> TaskReply:
    """End the task from inside one of its runs.

    The task must have --ai-can-exit true. The run itself goes on to its end.
    """
    if call.run is None or call.task_id is None:
        raise WakefulError(
            "not_in_run", "`task exit` is for a run to call. From outside, use `task stop`."
        )
    reason = call.run.recorder.mask(given.reason)

    def end(task: Task, now: datetime) -> None:
        lifecycle.exit_from_run(copy(task) if call.is_trial else task, reason)

    return await receipts.after("exit", await commands.change(call.task_id, end))


@operation(
    "task approve", "nightly-build", fails=("path_invalid", "mark_not_found"), admin_only=True
)
async def approve(
    call: Call, given: ApproveFiles, home: Home, preflight: Preflight, receipts: Receipts
) -> TaskReply:
    """Let a task's unconfined commands use the files that a confined run changed."""
    task = await call.read(lambda tx: find_task(tx, given.id))
    if given.data or given.not_data:
        add = [os.path.join(task.spec.workspace, it) for it in given.data]
        remove = [os.path.join(task.spec.workspace, it) for it in given.not_data]
        changed = await asyncio.to_thread(DataMarks(home, task.id).change, add, remove)
        return await receipts.reply("approve", task, changed=changed)
    for path in (held := await _held(call, preflight, task)):
        await asyncio.to_thread(Journal(home).approve, path)
    return await receipts.reply("approve", task, changed=bool(held))


@operation("task approvals", "nightly-build", reads=True)
async def approvals(call: Call, given: NamedTask, home: Home, preflight: Preflight) -> Approvals:
    """List the files that wait for `task approve`, and those that are marked as data."""
    task = await call.read(lambda tx: find_task(tx, given.id))
    held = await _held(call, preflight, task)

    def describe(path: str) -> HeldFile:
        is_data = can_be_data(path) and visible(path) == path
        return HeldFile(
            path=visible(path), run_id=held[path].partition(".")[0], can_be_data=is_data
        )

    files = await asyncio.to_thread(list, map(describe, held))
    marks = await asyncio.to_thread(DataMarks(home, task.id).all)
    return Approvals(task_id=task.id, held=files, data=marks)


async def _held(call: Call, preflight: Preflight, task: Task) -> dict[str, str]:
    spec = with_defaults(task.spec, await call.read(lambda tx: tx.agents.get(task.agent_id)))
    return (await asyncio.to_thread(preflight.for_check, spec, task)).held
