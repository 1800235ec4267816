"""A session: one conversation with an agent. Each turn in it is a run."""

from dataclasses import dataclass, field
from datetime import datetime

from wakeful.domain.rules import rules_of
from wakeful.domain.run import Cause, Run, RunStatus
from wakeful.domain.spec import TaskSpec
from wakeful.domain.types import new_id

CONFIGURATION = tuple(name for name, rule in rules_of(TaskSpec).items() if rule.of_session)
"""What a session is given at its start and keeps. No later caller can override it."""


@dataclass(kw_only=True)
class Session:
    title: str
    spec: TaskSpec
    agent_id: str
    created_at: datetime
    updated_at: datetime
    id: str = field(default_factory=lambda: new_id("ses"))
    task_id: str | None = None
    """The task that it belongs to, and is deleted with."""
    opened_by: str | None = None
    """The task's run that it was made for."""
    archived_at: datetime | None = None

    def suits(self, spec: TaskSpec) -> bool:
        """False once its task has moved to another profile, workspace or runtime."""
        ours = self.spec
        return (ours.profile, ours.workspace, ours.runtime) == (
            spec.profile,
            spec.workspace,
            spec.runtime,
        )

    def new_turn(self, cause: Cause, message: str, now: datetime) -> Run:
        return Run(
            task_id=None,
            session_id=self.id,
            about=self.task_id,
            cause=cause,
            message=message,
            status=RunStatus.QUEUED,
            scheduled_at=now,
            runtime=self.spec.runtime,
            lock=self.spec.lock,
            by_hand=True,
        )


def configuration_of(spec: TaskSpec) -> TaskSpec:
    """A task's spec without what only its own runs need, such as its prompt and schedule."""
    kept = (*CONFIGURATION, "name", "tz", "path", "timeout", "max_steps", "lock", "budgets")
    return TaskSpec(outsider=spec.outsider, **{name: getattr(spec, name) for name in kept})
