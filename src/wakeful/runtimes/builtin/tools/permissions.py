"""Which of the runtime's own tools a task's --tools, permission mode and network leave it."""

from wakeful.domain.mcp_tools import named_mcp_tools, server_of
from wakeful.domain.spec import TaskSpec
from wakeful.errors import WakefulError
from wakeful.runtimes.builtin.tools.catalog import (
    GRANTABLE,
    EditFile,
    Fetch,
    Shell,
    WebSearch,
    WriteFile,
)
from wakeful.runtimes.limits import refuse_contradictions
from wakeful.sandbox import availability

_WRITING = (WriteFile.name, EditFile.name, Shell.name)
_ONLINE = (Fetch.name, WebSearch.name)


def permitted_tools(spec: TaskSpec) -> list[str]:
    """Refuses, with the reason, choices that contradict each other."""
    _refuse_conflicts(spec)
    names = [name for name in GRANTABLE if spec.may_use(name)]
    for applies, choice, withheld in (
        (spec.mode == "read-only", "The permission mode read-only", _WRITING),
        (not spec.network, "--network false", _ONLINE),
    ):
        if applies:
            if contrary := [name for name in spec.tools or () if name in withheld]:
                raise _conflict(
                    f"{choice} withholds {', '.join(contrary)}, which --tools names. "
                    "Change one of the two."
                )
            names = [name for name in names if name not in withheld]
    if Shell.name in names and spec.mode != "full" and availability():
        names.remove(Shell.name)
    return names


def _refuse_conflicts(spec: TaskSpec) -> None:
    for name in named_mcp_tools(spec):
        if server_of(spec, name) is None:
            raise WakefulError(
                "tool_unknown",
                f"--tools names {name}, but --mcp has no server {name.partition('__')[0]!r}. "
                "Add it to --mcp, or take the tool out.",
            )
    refuse_contradictions(spec)


def _conflict(message: str) -> WakefulError:
    return WakefulError("permission_mode_conflict", message)
