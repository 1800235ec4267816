"""Enabling, stopping and ending tasks."""

from copy import copy
from datetime import datetime

from wakeful.domain import lifecycle
from wakeful.domain.task import Task
from wakeful.domain.types import Model, option
from wakeful.engine.commands import Commands
from wakeful.engine.transitions import edit
from wakeful.errors import WakefulError
from wakeful.operations.declare import Call, operation
from wakeful.operations.tasks.receipt import Receipts, TaskReply
from wakeful.operations.tasks.views import NamedTask

_NOT_FOUND = ("task_not_found", "task_ambiguous")
_CANNOT_ENABLE = (*_NOT_FOUND, "task_state_invalid", "time_in_past", "task_ended")


class Exit(Model):
    reason: str = option(
        "Why the task is over.", "TEXT", default=..., min_length=1, max_length=2000
    )


@operation(
    "task run", "wakeful task run backup", fails=_CANNOT_ENABLE, on_task="manages", enables=True
)
async def run(call: Call, given: NamedTask, commands: Commands, receipts: Receipts) -> TaskReply:
    """Enable a task's schedule.

    This executes nothing by itself; `task run-now` does. Repeating it changes nothing.
    """
    return await receipts.after("run", await commands.change(given.id, lifecycle.enable))


@operation("task stop", "wakeful task stop backup", fails=_NOT_FOUND, on_task="manages")
async def stop(call: Call, given: NamedTask, commands: Commands, receipts: Receipts) -> TaskReply:
    """Stop a task's schedule, and end its live run.

    Stopped time is not caught up.
    """
    return await receipts.after("stop", await commands.halt(given.id, lifecycle.stop))


@operation(
    "task start", "wakeful task start backup", fails=_CANNOT_ENABLE, on_task="manages", enables=True
)
async def start(call: Call, given: NamedTask, commands: Commands, receipts: Receipts) -> TaskReply:
    """Resume a stopped task, at the times it had before."""
    return await receipts.after("start", await commands.change(given.id, lifecycle.enable))


@operation(
    "task rerun",
    "wakeful task rerun backup",
    fails=(*_NOT_FOUND, "task_ended"),
    on_task="manages",
    enables=True,
)
async def rerun(call: Call, given: NamedTask, commands: Commands, receipts: Receipts) -> TaskReply:
    """Re-arm a finished, blocked or archived task.

    Its count of executions starts again, and a one-off whose time has passed fires now.
    """
    return await receipts.after("rerun", await commands.edit(given.id, edit.rerun))


@operation(
    "task archive",
    "wakeful task archive backup",
    fails=_NOT_FOUND,
    on_task="manages",
    admin_only=True,
)
async def archive(
    call: Call, given: NamedTask, commands: Commands, receipts: Receipts
) -> TaskReply:
    """Stop a task and hide it from lists, keeping its history.

    `task rerun` brings it back.
    """
    return await receipts.after("archive", await commands.halt(given.id, lifecycle.archive))


@operation(
    "task delete",
    "wakeful task delete backup --yes",
    fails=_NOT_FOUND,
    confirm="Delete the task {id}, its history and any results not yet sent?",
    admin_only=True,
)
async def delete(call: Call, given: NamedTask, commands: Commands, receipts: Receipts) -> TaskReply:
    """Delete a task, its history and its unsent results, for good.

    A live run is ended first. The workspace is never touched.
    """
    reply = await receipts.reply("delete", await commands.delete(given.id), changed=True)
    reply.receipt.status_meaning = "Deleted, with its history. Its workspace is untouched."
    return reply


@operation(
    "task exit",
    'wakeful task exit --reason "The release is out"',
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
