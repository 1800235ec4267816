"""What a task's commands are given, and what must be in place before a run may cost anything.

All of this reads files, so call it off the event loop: a workspace may be on a slow mount.
"""

import os
from dataclasses import dataclass, field

from wakeful.config.masking import Masker
from wakeful.config.models import credentials
from wakeful.domain.task import Task
from wakeful.domain.types import Problem
from wakeful.engine.parts import Parts
from wakeful.errors import WakefulError
from wakeful.processes.environment import read_env_file, secret_values


@dataclass
class Provision:
    problems: list[Problem] = field(default_factory=list)
    granted: dict[str, str] = field(default_factory=dict)
    """The variables that the task gives its commands."""
    for_watch: dict[str, str] = field(default_factory=dict)
    """The secrets that its watch names."""
    hidden: list[str] = field(default_factory=list)

    def masker(self, *more: str) -> Masker:
        return Masker([*self.hidden, *more])


def preflight(task: Task, parts: Parts) -> Provision:
    given = provision(task, parts)
    if task.readable:
        given.problems += parts.runtimes[task.spec.runtime].check(task.spec)
    return given


def provision(task: Task, parts: Parts) -> Provision:
    if not task.readable:
        return Provision([Problem(code="task_unreadable", message=task.reason or "")])
    spec, problems = task.spec, []
    if not (spec.message and spec.source is None) and not os.path.isdir(spec.workspace):
        message = (
            f"The workspace {spec.workspace} is not a folder. Create it, or run "
            f"`wakeful task update {task.id} --workspace DIR`."
        )
        problems.append(Problem(code="workspace_missing", message=message))
    try:
        from_file = read_env_file(spec.env_file) if spec.env_file else {}
    except WakefulError as error:
        problems.append(Problem(code=error.code, message=error.message))
        from_file = {}
    stored, for_watch = parts.secrets.all(), spec.watch.secret_names if spec.watch else []
    for name in sorted({*spec.secrets, *for_watch} - stored.keys()):
        message = f"The secret {name} is not set. Run `wakeful secret set {name}`."
        problems.append(Problem(code="secret_missing", message=message))
    return Provision(
        problems,
        granted=from_file | spec.env | {name: stored.get(name, "") for name in spec.secrets},
        for_watch={name: stored.get(name, "") for name in for_watch},
        hidden=[
            *stored.values(),
            *secret_values(from_file),
            *credentials(parts.settings.get(), parts.secrets),
            *parts.routes.channels.secret_values(),
            *filter(None, (parts.owner_token, task.webhook_secret)),
        ],
    )
