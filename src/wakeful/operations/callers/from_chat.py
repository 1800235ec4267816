"""What a turn may do because the owner asked for it in a chat.

It may steer any task: say when it runs, and whether. That gives the task no new words, grants or
audience. But a model may be obeying text that it has read. So a turn that has just been given a
stranger's text steers nothing, and Wakeful itself tells the owner of each change.
"""

from collections.abc import Iterable
from typing import Any

from wakeful.domain.chat import Asker
from wakeful.domain.choices import flag
from wakeful.domain.spec import BUILTIN, ScheduleOptions
from wakeful.domain.task import Task, TaskStatus
from wakeful.engine.live import LiveRun
from wakeful.errors import WakefulError, msg
from wakeful.operations.declare import Operation

_STEERING = ("update", "stop", "start", "snooze", "run-now", "check-now", "rerun")
# Not the name, which the task's agent is told and its audience is sent.
_TIMING = {*ScheduleOptions.model_fields, "in_", "schedule"}
_LASTING = ("memory ", "notebook ", "thing ", "goal create")  # A goal's turns could use the others.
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
    if not asker.has_words or operation.name.startswith(_LASTING):
        raise WakefulError(
            "forbidden",
            "A turn with forwarded text may not use `{name}`. {how}",
            name=operation.name,
            how=_ASK_AGAIN,
        )


def is_approved(task: Task) -> bool:
    """To enable any other is the owner's approval of words that they may not have read."""
    return task.status not in (TaskStatus.TODO, TaskStatus.ARCHIVED)


def require_steerable(run: LiveRun, asker: Asker, task: Task, operation: str, given: Any) -> None:
    """For a task that has grants which the run lacks."""
    command, others = f"wakeful {operation} {task.id}", []
    if operation == "task update":
        chosen = {name for name, it in given if it is not None} - {"id", "origin", "clear"}
        others = [f"{flag(it)} ..." for it in sorted(chosen) if not only_steers([it])]
        others += [f"--clear {it}" for it in given.clear or () if not only_steers([it])]
        session = run.started.session
        is_rewording = task.spec.prompt and chosen - _TIMING == {"prompt"} and is_approved(task)
        if is_rewording and session and session.settings.follows_agent:
            raise WakefulError(
                "forbidden",
                "Only that task's own agent can reword it. Call hand_over, or ask the owner to "
                "say this in a reply to one of its results.",
            )
    if others or operation.removeprefix("task ") not in _STEERING or not is_approved(task):
        raise WakefulError(
            "forbidden",
            "That task can reach folders or do things that this chat cannot, so this is for the "
            "owner to do: in the Task Center, or with `{command}`.",
            command=" ".join([command, *others]),
        )
    require_unswayed(run, asker)


def require_unswayed(run: LiveRun, asker: Asker) -> None:
    # An external agent's connections include those to its model.
    has_connected = run.started.spec.runtime == BUILTIN and run.recorder.run.connections
    if asker.has_forwarded or asker.has_fetched or has_connected:
        raise WakefulError(
            "forbidden",
            "This turn has read forwarded or fetched text, so it must leave that task alone. {how}",
            how=_ASK_AGAIN,
        )
