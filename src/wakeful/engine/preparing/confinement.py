"""What the sandbox has to say about a task before it runs."""

import os
import sys
from collections.abc import Iterator

from wakeful.config.home import Home
from wakeful.domain.spec import BUILTIN, MODELLESS, TaskSpec
from wakeful.domain.task import Task
from wakeful.domain.types import Problem
from wakeful.errors import WakefulError
from wakeful.runtimes.limits import refuse_contradictions, refuse_sandbox_choices
from wakeful.sandbox import availability
from wakeful.sandbox.paths import fenced_in, policy_for

_MOST_NAMED = 5


def problems(spec: TaskSpec) -> Iterator[Problem]:
    try:
        refuse_contradictions(spec)  # Its agent's permission mode may have changed since.
        if spec.runtime in MODELLESS:
            refuse_sandbox_choices(spec)
    except WakefulError as error:
        yield Problem.of(error)
    if spec.mode == "full":
        return
    if spec.verify and (lack := availability()):
        yield Problem(code=lack.code, message=f"Its --verify must be confined. {lack.message}")
    # They were resolved when the task was made. A run may have put a link there since.
    for path in filter(None, (spec.workspace, *spec.allow_read, *spec.allow_write)):
        if (real := os.path.realpath(path)) != path:
            message = f"{path} now leads to {real}. If that is right, give the task the new path."
            yield Problem(code="sandbox_path_moved", message=message)


def warnings(spec: TaskSpec) -> Iterator[str]:
    if _writes_confined(spec) and spec.may_use("shell") and (lack := availability()):
        yield f"The shell is withheld. {lack.message}"


def _writes_confined(spec: TaskSpec) -> bool:
    return spec.runtime == BUILTIN and spec.mode == "workspace"


def advice(home: Home, spec: TaskSpec) -> Iterator[str]:
    """For receipts only, as it is too slow to work out again for each run."""
    if _writes_confined(spec) and sys.platform == "linux" and not (spec.worktree or availability()):
        for closed in fenced_in(policy_for(home, spec), spec.workspace)[:1]:
            yield (
                f"The sandbox closes {closed}, which is in the workspace. So the agent cannot add "
                "or remove files directly in the folders above it. Choose a narrower --workspace."
            )


def say_held(held: dict[str, str], task: Task | None) -> Problem:
    files = [f"{path} (by {run_id})" for path, run_id in held.items()]
    more = f" and {len(files) - _MOST_NAMED} more" if len(files) > _MOST_NAMED else ""
    approve = f"wakeful task approve {task.id}" if task else "wakeful task approve ID"
    return Problem(
        code="approval_needed",
        message="A confined run may have changed files that this would use unconfined: "
        f"{', '.join(files[:_MOST_NAMED])}{more}. "
        f"Read them, then run `{approve}`, or restore them.",
    )
