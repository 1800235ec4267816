"""An agent: a workspace folder with its defaults."""

from wakeful.domain.spec import BUILTIN, DEFAULT_PROFILE, PermissionMode, TaskSpec
from wakeful.domain.types import Instant, Model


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
