"""An agent, its sessions and their goals. A session is one conversation; each turn is a run."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from wakeful.domain.rules import rules_of
from wakeful.domain.run import Cause, Run, RunStatus
from wakeful.domain.spec import AgentOptions, Drafting, LimitOptions, TaskSpec, WorkspaceOptions
from wakeful.domain.types import new_id

CONFIGURATION = tuple(
    name
    for name, rule in (rules_of(WorkspaceOptions) | rules_of(AgentOptions)).items()
    if not rule.is_recorded and name != "lock"  # A task that speaks in it keeps its own lock.
)
"""What a session is given at its start and keeps. No later caller can override it."""


class SessionSettings(LimitOptions, AgentOptions, WorkspaceOptions):
    """What each turn in a session runs with. Its fields mean what they do in `TaskSpec`."""

    name: str
    tz: str = "UTC"
    record_id: str | None = None
    outsider: bool = False
    drafting: Drafting | None = None
    """Marks a session that may only propose tasks."""

    @classmethod
    def of_task(cls, spec: TaskSpec) -> Self:
        """Those of a task's own session, which gets nothing that is for the task's runs alone."""
        return cls.of(
            spec, runtime=spec.agent_runtime, can_schedule=False, named_hosts=[], record_id=None
        )

    def as_spec(self) -> TaskSpec:
        """The spec of a turn, but for its prompt."""
        return TaskSpec.of(self)


@dataclass(kw_only=True)
class Session:
    title: str
    settings: SessionSettings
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
        """Whether the task still has this session's profile, workspace and runtime."""
        names = ("profile", "workspace", "runtime")
        return all(getattr(self.settings, name) == getattr(spec, name) for name in names)

    def new_turn(self, cause: Cause, message: str, now: datetime) -> Run:
        return Run(
            task_id=None,
            session_id=self.id,
            about=self.task_id,
            cause=cause,
            message=message,
            status=RunStatus.QUEUED,
            scheduled_at=now,
            runtime=self.settings.runtime,
            lock=self.settings.lock,
            by_hand=True,
        )
