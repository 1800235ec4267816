"""What a turn may do because the owner asked for it in a chat.

It may steer any task: say when it runs, and whether. That gives the task no new words, grants or
audience. But a model may be obeying text that it has read. So a turn that has just been given a
stranger's text steers nothing, and Wakeful itself tells the owner of each task that was steered.
"""

from collections.abc import Iterable
from typing import Any

from wakeful.domain.chat import Asker
from wakeful.domain.spec import BUILTIN, ScheduleOptions
from wakeful.domain.task import Task, TaskStatus
from wakeful.engine.live import LiveRun
from wakeful.errors import WakefulError, msg
from wakeful.operations.declare import Operation

_STEERING = ("update", "stop", "start", "snooze", "run-now", "check-now", "rerun")
_TIMING = {*ScheduleOptions.model_fields, "in_", "schedule", "name"}
_ASK_AGAIN = msg("Say what you would do, and ask them to confirm it in a message of their own.")


def owner_in_chat(run: LiveRun | None) -> Asker | None:
    """None unless the run answers the owner's message in a chat."""
    if run is None or not run.started.attended or run.started.has_outsider:
        return None
    asker = run.recorder.run.asker
    return asker if asker and asker.is_owner else None


def only_steers(options: Iterable[str]) -> bool:
    return _TIMING.issuperset(it.replace("-", "_") for it in options)


def require_owners_word(run: LiveRun, operation: Operation) -> None:
    """Forwarded text asks for nothing, and does not become what every later run is told."""
    asker = run.recorder.run.asker
    if asker is None or not asker.has_forwarded:
        return
    if not asker.has_words or operation.name.startswith(("memory ", "notebook ", "thing ")):
        raise WakefulError(
            "forbidden",
            "A turn with forwarded text may not use `{name}`. {how}",
            name=operation.name,
            how=_ASK_AGAIN,
        )


def require_steerable(run: LiveRun, asker: Asker, task: Task, operation: str, given: Any) -> None:
    """For a task that has grants which the run lacks."""
    steers = operation.removeprefix("task ") in _STEERING
    if operation == "task update":
        chosen = [name for name, it in given if it is not None]
        others = {*chosen, *(given.clear or ())} - {"id", "origin", "clear"}
        steers = only_steers(others)
    # Enabling one is the owner's approval of words that they may not have read.
    if not steers or task.status in (TaskStatus.TODO, TaskStatus.ARCHIVED):
        raise WakefulError(
            "forbidden",
            "That task has grants that this chat lacks. Once it is enabled, its schedule and name "
            "can be changed from here, and it can be stopped, started, snoozed or run. Tell the "
            "owner to do this in the Task Center, or with `wakeful {operation} {id}`.",
            operation=operation,
            id=task.id,
        )
    # An external agent's connections include those to its model.
    has_connected = run.started.spec.runtime == BUILTIN and run.recorder.run.connections
    if asker.has_forwarded or asker.has_fetched or has_connected:
        raise WakefulError(
            "forbidden",
            "This turn has read forwarded or fetched text, and that task has grants that this "
            "chat lacks. {how}",
            how=_ASK_AGAIN,
        )
