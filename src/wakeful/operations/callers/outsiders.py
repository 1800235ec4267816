"""What a token that is no admin may put its words into.

Whoever words a task or a session has what it is granted. So it must hold nothing that the token
lacks, and is marked, which keeps its runs from doing through Wakeful what the token could not.
"""

from typing import Any

from wakeful.domain.flags import flag
from wakeful.domain.grants import Grants
from wakeful.domain.hosts import ANY_HOST, covers
from wakeful.domain.ids import agent_id_of
from wakeful.domain.rules import Caller
from wakeful.domain.session import Session
from wakeful.domain.spec import TaskSpec
from wakeful.domain.task import Task
from wakeful.engine.lookup import find_session, find_task
from wakeful.engine.transitions.start import session_spec
from wakeful.errors import WakefulError
from wakeful.ledger.transaction import Reader, Transaction
from wakeful.operations.callers.defaults import in_effect, with_settings
from wakeful.operations.declare import Call

OWN_BUSINESS = {
    *("task exit", "task comment", "task comments", "notebook get", "notebook set"),
    *("notebook clear", "goal get", "goal update", "skill list", "skill get"),
    *("memory list", "memory search"),  # What it added, the owner's own runs would recall.
}
"""All that a marked run may call, and then only about its own task."""
WORDING = {"task comment", "notebook set", "session send", "goal create", "goal update"}
WORDING |= {"session answer"}  # It allows what the agent has asked to do.


def admit(tx: Transaction, call: Call, operation: str, given: Any) -> None:
    """Check and mark what one of the WORDING operations is about to speak into."""
    if operation in ("task comment", "notebook set"):
        if given.id:
            task = find_task(tx, given.id, agents=call.agents)
            _require_plain_task(tx, call, task)
            _mark_task(tx, task)
    elif operation == "goal update":
        if goal := tx.goals.get(given.id or ""):
            admit_to_session(tx, call, goal.session_id)
    elif session_id := given.session if operation == "goal create" else given.id:
        admit_to_session(tx, call, session_id)


def admit_to_session(tx: Transaction, call: Call, session_id: str) -> None:
    """It writes. `require_plain_session` only checks."""
    session = find_session(tx, session_id)
    require_plain_session(tx, call, session)
    if task := tx.tasks.get(session.task_id or ""):
        _mark_task(tx, task)
    tx.sessions.reconfigure(session.id, session.spec.model_copy(update={"outsider": True}))


def require_plain_session(tx: Reader, call: Call, session: Session) -> None:
    require_plain(tx, call, session.spec)
    if task := tx.tasks.get(session.task_id or ""):
        _require_plain_task(tx, call, task)


def _require_plain_task(tx: Reader, call: Call, task: Task) -> None:
    require_plain(tx, call, task.spec)
    if task.spec.is_bound and (session := tx.sessions.get(task.spec.session or "")):
        require_plain(tx, call, session_spec(tx, session))


def _mark_task(tx: Transaction, task: Task) -> None:
    if task.readable and not task.spec.outsider:
        task.spec.outsider = True
        tx.tasks.redefine(task)


def require_plain(tx: Reader, call: Call, spec: TaskSpec, old: TaskSpec | None = None) -> None:
    """`old` is what the token has just made it of."""
    if spec.review:
        raise _admins_alone("give or word a task that has a review's powers")
    if call.is_confined and spec.has_local_checks:
        raise unconfined_only()
    held = _held(tx, call, spec)
    if call.is_confined:  # It can name any public host, so one that the owner allowed may stay.
        held.values["allow_host"] = [
            it for it in (old or spec).allow_host if covers([ANY_HOST], it)
        ]
    for name in Grants.of(in_effect(call, tx, spec)).beyond(held):
        if (rule := held.rules[name]).free_for & Caller.UNCONFINED_TOKEN:
            raise unconfined_only()
        raise _admins_alone(f"give or word a task that has {rule.what} beyond this token's")


def _held(tx: Reader, call: Call, spec: TaskSpec) -> Grants:
    """A token has what a task with no flags has, and its own channels."""
    assert call.token is not None
    own = with_settings(call, TaskSpec(name=""))
    own.deliver = [*own.channels, *call.token.channels]
    caller = Caller.TOKEN | (Caller.NONE if call.is_confined else Caller.UNCONFINED_TOKEN)
    held = Grants.held_by(own, caller)
    if call.agents and (agent := tx.agents.get(agent_id_of(spec.workspace))):
        held.values["profile"] = agent.profile
    return held


def unconfined_only() -> WakefulError:
    return WakefulError(
        "forbidden",
        "That reaches outside the sandbox, as detectors, local watches, the owner's scripts, "
        "external agents, `full` and the --allow flags do. It needs a token made with "
        "--unconfined.",
    )


def require_no_looser(tx: Reader, call: Call, spec: TaskSpec, task: Task) -> None:
    new, old = (Grants.of(in_effect(call, tx, it)) for it in (spec, task.spec))
    loosened = new.loosened_from(old)
    if is_its_own(tx, call, task):
        loosened = [name for name in loosened if new.rules[name].is_firm and name in old.values]
    for name in loosened:
        raise _admins_alone(f"loosen this task's {flag(name)}")


def is_its_own(tx: Reader, call: Call, task: Task) -> bool:
    """Whether the token is making the task, or made it and nobody else has edited it."""
    if task.made_by is None and task.readable and not task.spec.action:
        return True
    editors = {task.made_by, *tx.changes.actors("task update", task.id)}
    return editors == {call.actor} and not tx.sources.of_tasks([task.id])  # Nor by `apply`.


def _admins_alone(doing: str) -> WakefulError:
    return WakefulError(
        "forbidden", "Only the scope `admin` may {doing}. Ask the owner.", doing=doing
    )
