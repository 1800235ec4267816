"""What a run may do through the operations that are open to it.

A run stays within its profile, and gives nothing more than it has. With nobody watching it may
also enable nothing, unless allowed: a model that takes its own prompt for a request would
schedule itself for ever.
"""

from collections.abc import Collection
from functools import partial

from wakeful.domain.agent import with_defaults
from wakeful.domain.grants import Grants
from wakeful.domain.rules import Caller
from wakeful.domain.run import Cause
from wakeful.domain.spec import TaskSpec
from wakeful.domain.task import Task, TaskStatus
from wakeful.engine.lookup import find_task
from wakeful.engine.running.live import LiveRun
from wakeful.errors import WakefulError
from wakeful.ledger.tables.task_filter import Filter
from wakeful.ledger.transaction import Reader
from wakeful.operations.callers.access import ONLY_LOOKS
from wakeful.operations.callers.defaults import in_effect, with_settings
from wakeful.operations.declare import Call, Operation
from wakeful.sandbox.policy import allows

MOST_TASKS_MADE = 20
DEEPEST = 2
_ENABLING = {"task run", "task start", "task rerun", "task run-now"}
_ENABLING |= {"task check-now", "task reset-checkpoint"}
TRIGGER_TEST = "task trigger test"
_REHEARSED = ("notebook ", "memory ", "thing ", "task comment", "task exit", TRIGGER_TEST)


def is_attended(run: LiveRun) -> bool:
    return run.started.run.cause is Cause.MESSAGE


def may_enable(run: LiveRun) -> bool:
    task = run.started.task
    return is_attended(run) or (
        task is not None and task.spec.can_schedule and task.depth < DEEPEST
    )


def suits_trial(operation: Operation) -> bool:
    """Whether it changes nothing, or can be answered with nothing kept."""
    return not changes_something(operation) or operation.name.startswith(_REHEARSED)


def changes_something(operation: Operation) -> bool:
    return not (operation.reads or operation.name in ONLY_LOOKS)


def is_of_use(run: LiveRun, operation: Operation) -> bool:
    """False for an operation that is open to runs, but would always refuse this one."""
    started, name = run.started, operation.name
    if started.is_trial and not suits_trial(operation):
        return False
    if name == "task exit":
        return started.task is not None and started.spec.ai_can_exit
    if name.startswith("notebook "):
        return started.task_id is not None
    if name == "goal create":
        return is_attended(run)
    if name.startswith("goal "):
        return started.session is not None and not started.is_trial
    return may_enable(run) or name not in _ENABLING


def task_in_reach(tx: Reader, run: LiveRun | None, reference: str | None) -> Task:
    """The task that a caller means. A run's own is implied."""
    if not (reference := reference or (run.started.task_id if run else None)):
        raise WakefulError("input_invalid", "Name a task. It is implied only inside its own runs.")
    task = find_task(tx, reference, profile=run.started.spec.profile if run else None)
    if run and run.started.has_outsider and task.id != run.started.task_id:
        raise forbidden("A run that an outside caller worded may reach no other task")
    return task


def require_manageable(tx: Reader, run: LiveRun, task: Task, operation: str) -> None:
    # A test's caller chooses the check's input, and gets all of its output.
    if is_attended(run) or operation == TRIGGER_TEST:
        require_within(run, with_defaults(task.spec, tx.agents.get(task.agent_id)))
    if is_attended(run):
        return
    draft = operation == "task update" and task.status is TaskStatus.TODO
    allowed = may_enable(run) or draft or operation in ("task stop", "task archive", TRIGGER_TEST)
    if task.made_by != run.started.owner_id or not allowed:
        raise forbidden(
            "With nobody watching, a run may only edit, test, stop or archive the tasks that it "
            "made, and may enable them only with --can-schedule"
        )


def require_room(tx: Reader, run: LiveRun) -> None:
    made = tx.tasks.page(MOST_TASKS_MADE, None, Filter(made_by=run.started.owner_id)).items
    if len(made) == MOST_TASKS_MADE:
        raise forbidden(
            f"One task or session may have made {MOST_TASKS_MADE} unarchived tasks at most"
        )


def require_within(run: LiveRun, spec: TaskSpec) -> None:
    """For a task that is there already, with its agent's defaults."""
    held = _held(run, spec, run.started.spec)
    _refuse(held, [it for it in Grants.of(spec).beyond(held) if not held.rules[it].may_stay])


def require_giveable(call: Call, tx: Reader, spec: TaskSpec, base: TaskSpec) -> None:
    """For what a run has just made of `base`."""
    assert call.run is not None
    held = _held(call.run, spec, with_settings(call, call.run.started.spec))
    wanted = Grants.of(in_effect(call, tx, spec))
    added = wanted.beyond(Grants.of(in_effect(call, tx, base))) if base.action else wanted.values
    _refuse(held, [it for it in wanted.beyond(held) if it in added or not held.rules[it].may_stay])


def inherit(call: Call, tx: Reader, spec: TaskSpec, chosen: Collection[str]) -> TaskSpec:
    assert call.run is not None
    maker = call.run.started.spec
    held = _held(call.run, spec, with_settings(call, maker))
    return held.inherit(maker, spec, chosen, partial(in_effect, call, tx))


def _held(run: LiveRun, spec: TaskSpec, own: TaskSpec) -> Grants:
    """What a run may give to this task."""
    caller = Caller.ATTENDED if is_attended(run) else Caller.NONE
    if own.mode == "full":
        caller |= Caller.FULL | (Caller.FULL_SHELL if own.may_use("shell") else Caller.NONE)
    held = Grants.held_by(own, caller)
    if spec.workspace == own.workspace:
        return held
    can_write = run.sandbox is not None and allows(run.sandbox.policy.writes, spec.workspace)
    return held.freed("worktree", *(["workspace"] if can_write else []))


def _refuse(held: Grants, options: list[str]) -> None:
    for name in options:
        raise forbidden(f"A run may not give or manage {held.rules[name].what} beyond its own")


def forbidden(why: str) -> WakefulError:
    return WakefulError("forbidden", "{why}. Say in your result what the owner should do.", why=why)
