"""What a run of model errors does to a task's schedule."""

from datetime import datetime, timedelta

from wakeful.domain import lifecycle
from wakeful.domain.run import Run, RunStatus
from wakeful.domain.task import Task, TaskStatus
from wakeful.errors import msg

IN_A_ROW = 3
_LONGEST_BACKOFF = timedelta(hours=1)


def react(task: Task, run: Run, now: datetime, *, lasting: bool) -> None:
    """A bad key or model name blocks the task. A fault that may pass only thins out its slots."""
    if not run.delivers:
        return
    if run.status is RunStatus.COMPLETED:
        lifecycle.forget_faults(task)
    elif run.error is None or run.error.code != "model_error":
        return
    elif lasting:
        task.lasting_faults += 1
        if task.lasting_faults >= IN_A_ROW and task.status is TaskStatus.RUNNING:
            reason = msg(
                "{in_a_row} runs in a row met an error that will not pass: {message}",
                in_a_row=IN_A_ROW,
                message=run.error.message,
            )
            lifecycle.finish(task, TaskStatus.BLOCKED, reason)
    else:
        task.lasting_faults, task.passing_faults = 0, task.passing_faults + 1
        slot = task.next_slot
        if task.passing_faults >= IN_A_ROW and slot and (following := task.schedule.after(slot)):
            wait = (following - slot) * 2 ** min(task.passing_faults - IN_A_ROW, 12)
            task.backoff_since, task.backoff_until = now, now + min(wait, _LONGEST_BACKOFF)
