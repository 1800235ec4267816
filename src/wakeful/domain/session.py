"""An agent, its sessions and their goals. A session is one conversation; each turn is a run."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Self

from pydantic import Field

from wakeful.domain.options import rules_of
from wakeful.domain.run import Cause, Run, RunStatus
from wakeful.domain.spec import (
    BUILTIN,
    DEFAULT_PROFILE,
    AgentOptions,
    Drafting,
    LimitOptions,
    PermissionMode,
    TaskSpec,
    WorkspaceOptions,
)
from wakeful.domain.types import Instant, Model, new_id
from wakeful.errors import msg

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
    for_guest: bool = False
    """Marks one with somebody on a channel that is not the owner's."""
    follows_agent: bool = False
    """Marks a chat's, which lasts so long that its messages get its agent's present settings."""
    is_in_home: bool = False
    """Marks a chat's whose workspace is a folder of the home, which any other home can make too."""

    @classmethod
    def of_task(cls, spec: TaskSpec) -> Self:
        """Those of a task's own session, which gets nothing that is for the task's runs alone."""
        return cls.of(
            spec, runtime=spec.agent_runtime, can_schedule=False, named_hosts=[], record_id=None
        )

    def of_guest(self) -> Self:
        """These settings with no grant but to read the workspace, if they have that one."""
        kept = ("name", "tz", "profile", "path", "budgets", "timeout", "max_steps")
        place = ("workspace", "worktree", "host", "env_file")  # The last, in order to hide it.
        readers = ("read_file", "search_files")
        return type(self)(
            **{name: getattr(self, name) for name in (*kept, *place)},
            model=self.model if self.runtime == BUILTIN else None,
            permission_mode="read-only",
            tools=[it for it in readers if self.may_use(it) or self.may_use("shell")],
            network=False,
            outsider=True,
            for_guest=True,
            is_in_home=self.is_in_home,
            follows_agent=self.follows_agent,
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


class Agent(Model):
    agent_id: str
    name: str
    workspace: str
    """With links resolved, so that each folder has one spelling."""
    runtime: str = BUILTIN
    model: str | None = None
    permission_mode: PermissionMode | None = None
    profile: str = DEFAULT_PROFILE
    created_at: Instant
    archived_at: Instant | None = None


def is_sandboxed(runtime: str, mode: PermissionMode | None) -> bool:
    """Only the built-in runtime is. An external agent has all of the user's rights, in any mode."""
    return runtime == BUILTIN and mode != "full"


def with_defaults(spec: TaskSpec, agent: Agent | None) -> TaskSpec:
    """The spec, with its agent's model and permission mode where it sets none."""
    if agent is None or not spec.has_agent or spec.is_bound:
        return spec
    # Each runtime has its own names for models.
    model = spec.model or (agent.model if agent.runtime == spec.runtime else None)
    # Only the task's own flag takes a confined caller's words out of the sandbox.
    lifts = spec.confined and agent.permission_mode == "full"
    mode = spec.permission_mode or (None if lifts else agent.permission_mode)
    return spec.model_copy(update={"model": model, "permission_mode": mode})


DEFAULT_MAX_TURNS = 25
_FAILURES_TO_BLOCK = 6
_FIRST_BACKOFF = timedelta(seconds=5)


class GoalStatus(StrEnum):
    ACTIVE = "active"
    PAUSED = "paused"
    COMPLETE = "complete"
    BLOCKED = "blocked"
    CANCELLED = "cancelled"
    EXPIRED = "expired"


OPEN = (GoalStatus.ACTIVE, GoalStatus.PAUSED)


class Goal(Model):
    id: str = Field(default_factory=lambda: new_id("goal"))
    session_id: str
    objective: str
    status: GoalStatus = GoalStatus.ACTIVE
    reason: str | None = None
    turns: int = 0
    max_turns: int = DEFAULT_MAX_TURNS
    deadline: Instant | None = None
    failures: int = 0
    """Turns in a row that did not complete."""
    created_at: Instant
    updated_at: Instant

    def set(self, status: GoalStatus, reason: str | None, now: datetime) -> None:
        self.status, self.reason, self.updated_at = status, reason, now

    def count(self, turn: Run, now: datetime) -> None:
        self.turns += turn.started_at is not None and not turn.so_far.was_settled
        self.failures = 0 if turn.status is RunStatus.COMPLETED else self.failures + 1
        self.updated_at = now
        if self.status is not GoalStatus.ACTIVE or turn.error is None:
            return
        if turn.status is RunStatus.CANCELLED:
            self.set(GoalStatus.PAUSED, msg("Its turn was cancelled."), now)
        elif self.failures >= _FAILURES_TO_BLOCK:
            reason = msg(
                "{n} turns in a row failed: {why}", n=self.failures, why=turn.error.message
            )
            self.set(GoalStatus.BLOCKED, reason, now)

    def limit_reached(self, now: datetime) -> str | None:
        if self.turns >= self.max_turns:
            return msg("It reached its {--max-turns} of {n}.", n=self.max_turns)
        return msg("It reached its {--deadline}.") if self.is_overdue(now) else None

    def is_overdue(self, now: datetime) -> bool:
        return self.deadline is not None and self.deadline <= now

    def next_turn_at(self, now: datetime) -> datetime | None:
        if not self.failures:
            return None
        return min(filter(None, [now + _FIRST_BACKOFF * 3 ** (self.failures - 1), self.deadline]))

    @property
    def message(self) -> str:
        """Each turn is told the objective again, as the start of a long session is summarised."""
        return (
            f"Work at this goal (turn {self.turns + 1} of {self.max_turns} at most):\n\n"
            f"{self.objective}\n\n"
            "When it is achieved, or you cannot go on without a person, use the wakeful tool: "
            'operation "goal update", input {"status": "complete" or "blocked", "reason": "..."}. '
            "Until then you will be given further turns."
        )
