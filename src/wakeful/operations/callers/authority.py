"""What a run may do through the operations that are open to it.

A run stays within its profile, and gives nothing more than it has. With nobody watching it may
also enable nothing, unless allowed: a model that takes its own prompt for a request would
schedule itself for ever.
"""

from wakeful.domain.agent import with_defaults
from wakeful.domain.hosts import covers
from wakeful.domain.mcp_tools import has_more_mcp_tools
from wakeful.domain.run import Cause
from wakeful.domain.spec import BUILTIN, FREEDOM, TOOLS, TaskSpec
from wakeful.domain.task import Task, TaskStatus
from wakeful.engine.lookup import find_task
from wakeful.engine.running.live import LiveRun
from wakeful.errors import WakefulError
from wakeful.ledger.books import Books
from wakeful.ledger.books.task_filter import Filter
from wakeful.operations.callers.access import ONLY_LOOKS
from wakeful.operations.declare import Operation
from wakeful.sandbox.policy import allows

MOST_TASKS_MADE = 20
DEEPEST = 2
_ENABLING = ("task run", "task start", "task rerun", "task run-now")
_REHEARSED = ("notebook ", "memory ", "thing ", "task comment", "task exit")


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


def task_in_reach(books: Books, run: LiveRun | None, reference: str | None) -> Task:
    """The task that a caller means. A run's own is implied."""
    if not (reference := reference or (run.started.task_id if run else None)):
        raise WakefulError("input_invalid", "Name a task. It is implied only inside its own runs.")
    task = find_task(books, reference, profile=run.started.spec.profile if run else None)
    if run and run.started.has_outsider and task.id != run.started.task_id:
        raise forbidden("A run that an outside caller worded may reach no other task")
    return task


def require_manageable(books: Books, run: LiveRun, task: Task, operation: str) -> None:
    if is_attended(run):
        require_within(run, with_defaults(task.spec, books.agents.get(task.agent_id)))
        return
    draft = operation == "task update" and task.status is TaskStatus.TODO
    allowed = may_enable(run) or draft or operation in ("task stop", "task archive")
    if task.made_by != run.started.owner_id or not allowed:
        raise forbidden(
            "With nobody watching, a run may only edit, stop or archive the tasks that it made, "
            "and may enable them only with --can-schedule"
        )


def require_room(books: Books, run: LiveRun) -> None:
    made = books.tasks.page(MOST_TASKS_MADE, None, Filter(made_by=run.started.owner_id)).items
    if len(made) == MOST_TASKS_MADE:
        raise forbidden(
            f"One task or session may have made {MOST_TASKS_MADE} unarchived tasks at most"
        )


def require_within(run: LiveRun, spec: TaskSpec) -> None:
    own = run.started.spec
    has_shell = own.may_use("shell") and own.mode == "full"
    commands = spec.script or spec.verify or spec.trigger or spec.watch or spec.on_file
    confined = own.mode != "full" and spec.message is None
    writes = run.sandbox.policy.writes if run.sandbox else {}
    exceeds = {
        "another profile": spec.profile != own.profile,
        "a host": own.host is not None and spec.host != own.host,
        "secrets": not {*spec.secrets, *(spec.watch.secret_names if spec.watch else ())}
        <= {*own.secrets},
        "an env file": spec.env_file not in (None, own.env_file),
        "variables": not has_shell and not spec.env.items() <= own.env.items(),
        "the real checkout": own.worktree
        and spec.workspace == own.workspace
        and not spec.worktree
        and spec.message is None,
        "MCP servers": not {*spec.mcp} <= {*own.mcp},
        "MCP tools": has_more_mcp_tools(spec, own),
        "tools": spec.prompt and any(spec.may_use(it) and not own.may_use(it) for it in TOOLS),
        "permissions": spec.prompt and FREEDOM[spec.mode] > FREEDOM[own.mode],
        "commands or watches": commands and not has_shell,
        # The very same paths: one below them could be a credential store that they leave closed.
        "paths to read": confined and not {*spec.allow_read} <= {*own.allow_read, *own.allow_write},
        "paths to write": confined and not {*spec.allow_write} <= {*own.allow_write},
        "network access": confined and spec.network > own.network,
        "the following of links": confined and spec.network and spec.listed_only < own.listed_only,
        "hosts": confined and not all(covers(own.allow_host, it) for it in spec.allow_host),
        "private addresses": confined and spec.allow_private_network > own.allow_private_network,
        "a workspace": confined
        and spec.workspace != own.workspace
        and not allows(writes, spec.workspace),
        "a runtime": confined and spec.runtime not in (own.runtime, BUILTIN),
    }
    for what in (what for what, exceeded in exceeds.items() if exceeded):
        raise forbidden(f"A run may not give or manage {what} beyond its own")


def forbidden(why: str) -> WakefulError:
    return WakefulError("forbidden", f"{why}. Say in your result what the owner should do.")
