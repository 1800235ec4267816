"""The sandbox's problems, warnings and advice for a task, before it runs."""

import asyncio
import os
import sys
from collections.abc import Iterator

from wakeful.config.home import Home
from wakeful.domain.spec import BUILTIN, TaskSpec
from wakeful.domain.task import Task
from wakeful.domain.types import Problem
from wakeful.errors import WakefulError, msg
from wakeful.runtimes.permissions import refuse_contradictions, refuse_sandbox_choices
from wakeful.sandbox import availability, withheld
from wakeful.sandbox.paths import fenced_in, policy_for, repository_advice
from wakeful.sandbox.policy import Policy

_MOST_NAMED = 5


async def policy_of_checks(home: Home, spec: TaskSpec) -> Policy | None:
    return await asyncio.to_thread(policy_for, home, spec) if spec.has_confined_checks else None


def problems(spec: TaskSpec) -> Iterator[Problem]:
    try:
        refuse_contradictions(spec)  # Its agent's permission mode may have changed since.
        if not spec.has_agent:
            refuse_sandbox_choices(spec)
    except WakefulError as error:
        yield Problem.of(error)
    if spec.mode == "full":
        return
    if spec.verify and (lack := availability()):
        yield Problem(
            code=lack.code,
            message=msg("Its {--verify} must be confined. {message}", message=lack.message),
        )
    # They were resolved when the task was made. A run may have put a link there since.
    for path in filter(None, (spec.workspace, *spec.allow_read, *spec.allow_write)):
        if (real := os.path.realpath(path)) != path:
            message = msg(
                "{path} now leads to {real}. If that is right, give the task the new path.",
                path=path,
                real=real,
            )
            yield Problem(code="sandbox_path_moved", message=message)


def warnings(spec: TaskSpec) -> Iterator[str]:
    has_shell = spec.runtime == BUILTIN and spec.mode == "workspace" and spec.may_use("shell")
    if has_shell and (lack := availability()):
        yield f"The shell is withheld. {lack.message}"


def advice(home: Home, spec: TaskSpec) -> Iterator[str]:
    """Advice for a receipt. It is too slow to work out again for each run."""
    if spec.mode == "full" or availability():
        return
    if spec.mode == "workspace" and (spec.may_use("shell") or spec.verify):
        yield from withheld()
    if spec.worktree or spec.mode != "workspace":
        return
    policy = policy_for(home, spec)
    if spec.may_use("shell") and (warning := repository_advice(policy, spec.workspace)):
        yield warning
    for closed in fenced_in(policy, spec.workspace)[:1] if sys.platform == "linux" else ():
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
        message=msg(
            "A confined run may have changed files that this would use unconfined: {files}{more}. "
            "Read them (`wakeful run diff RUN`), then run `{approve}`, or restore them. If one "
            "is only data, add `--data PATH`, and it will not be held again.",
            files=", ".join(files[:_MOST_NAMED]),
            more=more,
            approve=approve,
        ),
    )
