"""Checks of a task's choices: which tools they permit, and which cannot be honoured."""

from collections.abc import Callable

from wakeful.domain.choices import flag
from wakeful.domain.options import SANDBOX
from wakeful.domain.spec import TaskSpec, options_that_need
from wakeful.domain.tools import (
    BUILTIN_TOOLS,
    ToolNeed,
    named_mcp_tools,
    server_of_tool,
    tools_that_need,
)
from wakeful.domain.types import Problem
from wakeful.errors import WakefulError, msg
from wakeful.sandbox import availability

_CONFLICT = "permission_mode_conflict"


def collect_problems(*checks: Callable[[], object]) -> list[Problem]:
    """Call each check, and give each distinct refusal."""
    problems: list[Problem] = []
    for check in checks:
        try:
            check()
        except WakefulError as error:
            if (problem := Problem.of(error)) not in problems:
                problems.append(problem)
    return problems


def permitted_tools(spec: TaskSpec) -> list[str]:
    """The built-in tools whose needs the task grants. Refuses choices that contradict others."""
    for name in named_mcp_tools(spec.tools, spec.mcp):
        if server_of_tool(name, spec.mcp) is None:
            raise WakefulError(
                "tool_unknown",
                "{--tools} names {name}, but {--mcp} has no server {server!r}. "
                "Add it to {--mcp}, or take the tool out.",
                field="tools",
                name=name,
                server=name.partition("__")[0],
            )
    refuse_contradictions(spec)
    if spec.mode == "read-only":
        _refuse_named(spec, "write", msg("The permission mode read-only"))
    if not spec.network:
        _refuse_named(spec, "network", msg("{--network} false"))
    return [
        name
        for name, tool in BUILTIN_TOOLS.items()
        if (spec.may_use(name) or "exit" in tool.needs)
        and all(_is_granted(spec, need) for need in tool.needs)
    ]


def _is_granted(spec: TaskSpec, need: ToolNeed) -> bool:
    match need:
        case "write":
            return spec.mode != "read-only"
        case "commands":
            return spec.mode == "full" or not availability()
        case "network":
            return spec.network
        case "exit":
            return spec.ai_can_exit


def _refuse_named(spec: TaskSpec, withheld: ToolNeed, choice: str) -> None:
    if names := [name for name in spec.tools or () if name in tools_that_need(withheld)]:
        raise WakefulError(
            _CONFLICT,
            "{choice} withholds {names}, which {--tools} names. Change one of the two.",
            field="tools",
            choice=choice,
            names=", ".join(names),
        )


def refuse_contradictions(spec: TaskSpec) -> None:
    if spec.mode == "read-only" and spec.allow_write:
        why = msg(
            "The permission mode read-only writes nothing. "
            "Leave out {--allow-write}, or choose the permission mode workspace."
        )
        raise WakefulError(_CONFLICT, why, field="allow_write")
    if spec.mode == "full" and not spec.network:
        why = msg(
            "The permission mode full has no sandbox to turn the network off with. "
            "Leave out {--network} false, or choose the permission mode workspace."
        )
        raise WakefulError(_CONFLICT, why, field="network")
    if spec.mode == "full" and spec.listed_only:
        why = msg(
            "The permission mode full has no sandbox to keep it to listed hosts. "
            "Leave out {--network} listed, or choose the permission mode workspace."
        )
        raise WakefulError(_CONFLICT, why, field="network")
    for name in () if spec.network else ("allow_private_network", "allow_host", "listed_only"):
        if getattr(spec, name):
            raise WakefulError(
                _CONFLICT,
                "{option} contradicts {--network} false. Leave one out, or {--clear} it.",
                field="network" if name == "listed_only" else name,
                option="listedOnly" if name == "listed_only" else flag(name),
            )


def refuse_sandbox_choices(spec: TaskSpec) -> None:
    """For a task whose work does not run in the sandbox."""
    is_confined = not spec.has_agent and spec.takes_sandbox_choices
    for name in () if is_confined else options_that_need(SANDBOX):
        if not spec.is_default(name) and name != "permission_mode":
            raise WakefulError(
                "runtime_unsupported",
                "The runtime {runtime} cannot honour {option}: it does not run in Wakeful's "
                "sandbox. Leave that out, or choose {--runtime} builtin.",
                field=name,
                runtime=spec.runtime,
                option=flag(name),
            )
