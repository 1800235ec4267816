"""What must be in place before a run may cost anything."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from wakeful.config.secrets import Secrets
from wakeful.domain.task import Task
from wakeful.domain.types import Problem
from wakeful.errors import WakefulError
from wakeful.processes.environment import read_env_file, secret_values
from wakeful.runtimes.protocol import Runtime


@dataclass(frozen=True)
class Preflight:
    problems: list[Problem]
    granted: dict[str, str]
    """The variables that the task gives its commands."""
    secret_values: list[str]


def preflight(task: Task, runtimes: Mapping[str, Runtime], secrets: Secrets) -> Preflight:
    """Reads files, so call it off the event loop: a workspace may be on a slow mount."""
    if not task.readable:
        return Preflight([Problem(code="task_unreadable", message=task.reason or "")], {}, [])
    spec = task.spec
    problems = []
    if not os.path.isdir(spec.workspace):
        message = (
            f"The workspace {spec.workspace} is not a folder. Create it, or run "
            f"`wakeful task update {task.id} --workspace DIR`."
        )
        problems.append(Problem(code="workspace_missing", message=message))
    problems += runtimes[spec.runtime].check(spec)

    try:
        from_file = read_env_file(spec.env_file) if spec.env_file else {}
    except WakefulError as error:
        problems.append(Problem(code=error.code, message=error.message))
        from_file = {}
    stored = secrets.all()
    for name in spec.secrets:
        if name not in stored:
            message = f"The secret {name} is not set. Run `wakeful secret set {name}`."
            problems.append(Problem(code="secret_missing", message=message))
    granted = from_file | spec.env | {name: stored.get(name, "") for name in spec.secrets}
    return Preflight(problems, granted, [*stored.values(), *secret_values(from_file)])
