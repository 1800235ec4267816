"""What a token that is no admin may put its words into.

Whoever words a task or a session has what it is granted. So it must hold nothing that the token
lacks, and is marked, which keeps its runs from doing through Wakeful what the token could not.
"""

from typing import Any

from wakeful.domain.agent import is_sandboxed, with_defaults
from wakeful.domain.ids import agent_id_of
from wakeful.domain.session import Session
from wakeful.domain.spec import BUILTIN, FREEDOM, TaskSpec
from wakeful.domain.task import Task
from wakeful.engine.lookup import find_session, find_task
from wakeful.errors import WakefulError
from wakeful.ledger.books import Books
from wakeful.operations.declare import Call

OWN_BUSINESS = {
    *("task exit", "task comment", "task comments", "notebook get", "notebook set"),
    *("notebook clear", "goal get", "goal update", "skill list", "skill get"),
    *("memory list", "memory search"),  # What it added, the owner's own runs would recall.
}
"""All that a marked run may call, and then only about its own task."""
_REMOTE = ("url", "feed")
WORDING = {"task comment", "notebook set", "session send", "goal create", "goal update"}


def admit(books: Books, call: Call, operation: str, given: Any) -> None:
    """Check and mark what one of the WORDING operations is about to speak into."""
    if operation in ("task comment", "notebook set"):
        if given.id:
            _admit_to_task(books, call, find_task(books, given.id, agents=call.agents))
    elif operation == "goal update":
        if goal := books.goals.get(given.id or ""):
            admit_to_session(books, call, find_session(books, goal.session_id))
    elif session_id := given.session if operation == "goal create" else given.id:
        admit_to_session(books, call, find_session(books, session_id))


def admit_to_session(books: Books, call: Call, session: Session) -> None:
    require_plain(books, call, session.spec)
    if task := books.tasks.get(session.task_id or ""):
        _admit_to_task(books, call, task)
    books.sessions.reconfigure(session.id, session.spec.model_copy(update={"outsider": True}))


def _admit_to_task(books: Books, call: Call, task: Task) -> None:
    require_plain(books, call, task.spec)
    if task.spec.is_bound and (session := books.sessions.get(task.spec.session or "")):
        require_plain(books, call, session.spec)
    task.spec.outsider = True
    books.tasks.save(task)


def require_plain(books: Books, call: Call, spec: TaskSpec) -> None:
    assert call.token is not None
    held = {*call.engine.parts.routes.for_results(TaskSpec(name="")), *call.token.channels}
    agent = books.agents.get(agent_id_of(spec.workspace))
    _refuse(
        "give or word a task that has",
        {
            "secrets": spec.secrets or (spec.watch and spec.watch.secret_names),
            "a review's powers": spec.review,
            "an env file": spec.env_file,
            "MCP servers": spec.mcp,
            "--can-schedule": spec.can_schedule,
            "a channel that the token was not given": {*spec.channels} - held,
            "a profile other than its agent's": call.agents
            and agent
            and spec.profile != agent.profile,
        },
    )
    if call.is_confined and _leaves_sandbox(with_defaults(spec, agent if spec.prompt else None)):
        raise unconfined_only()


def _leaves_sandbox(spec: TaskSpec) -> bool:
    checks_here = spec.trigger or spec.on_file or (spec.watch and spec.watch.kind not in _REMOTE)
    opened = spec.allow_read or spec.allow_write or spec.allow_host or spec.allow_private_network
    runtime = BUILTIN if spec.confined and spec.script else spec.runtime
    return bool(checks_here or opened or not (spec.message or is_sandboxed(runtime, spec.mode)))


def unconfined_only() -> WakefulError:
    return WakefulError(
        "forbidden",
        "That reaches outside the sandbox, as detectors, local watches, the owner's scripts, "
        "external agents, `full` and the --allow flags do. It needs a token made with "
        "--unconfined.",
    )


def require_no_looser(books: Books, call: Call, spec: TaskSpec, base: TaskSpec) -> None:
    budgets = call.engine.parts.budgets
    new, old = (
        with_defaults(it, books.agents.get(agent_id_of(it.workspace))) for it in (spec, base)
    )
    _refuse(
        "loosen",
        {
            "--hold": base.hold != "never" and spec.hold not in (base.hold, "always"),
            # Its link approves the draft.
            "--review-via": base.hold != "never" and spec.review_via not in (base.review_via, None),
            "--host": base.host is not None and spec.host != base.host,
            "--permission-mode": FREEDOM[new.mode] > FREEDOM[old.mode],
            "--budget": any(
                budget.amount > budgets.of_task(base)[kind].amount
                for kind, budget in budgets.of_task(spec).items()
            ),
        },
    )


def _refuse(doing: str, found: dict[str, object]) -> None:
    for what in filter(found.get, found):
        message = f"Only the scope `admin` may {doing} {what}. Ask the owner."
        raise WakefulError("forbidden", message)
