"""What `runtime list` and `runtime describe` tell of a runtime."""

from wakeful.domain.spec import PermissionMode
from wakeful.domain.types import Model, Problem


class Description(Model):
    name: str
    installed: bool
    program: str | None = None
    version: str | None = None
    default_model: str | None = None
    models: list[str] | None = None
    """None when the runtime was not asked, or could not say."""
    permission_modes: dict[PermissionMode, str] = {}
    """What each means for this runtime."""
    install: str | None = None
    problem: Problem | None = None
