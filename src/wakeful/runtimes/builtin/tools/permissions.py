"""Which of the runtime's own tools a task's --tools and permission mode leave it."""

from wakeful.domain.spec import TaskSpec
from wakeful.errors import WakefulError
from wakeful.runtimes.builtin.tools.catalog import GRANTABLE, EditFile, Shell, WriteFile

_WRITING = (WriteFile.name, EditFile.name, Shell.name)


def permitted_tools(spec: TaskSpec) -> list[str]:
    """Refuses, with the reason, a mode that could not be kept."""
    if spec.permission_mode == "workspace":
        raise WakefulError(
            "permission_mode_unsupported",
            "The built-in runtime has no sandbox, so it cannot keep writes inside the workspace. "
            "Choose the permission mode read-only or full.",
        )
    withheld = _WRITING if spec.permission_mode == "read-only" else ()
    if contrary := [name for name in spec.tools or () if name in withheld]:
        raise WakefulError(
            "permission_mode_conflict",
            f"The permission mode read-only withholds {', '.join(contrary)}, which --tools names. "
            "Shorten --tools, or choose the permission mode full.",
        )
    wanted = GRANTABLE if spec.tools is None else spec.tools
    return [name for name in GRANTABLE if name in wanted and name not in withheld]
