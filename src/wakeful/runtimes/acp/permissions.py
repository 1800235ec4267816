"""Answering an agent that asks for permission."""

import asyncio
import os
from pathlib import Path

from wakeful.domain.spec import PermissionMode
from wakeful.runtimes.acp.wire import Option, Permission
from wakeful.runtimes.protocol import Job

MEANINGS: dict[PermissionMode, str] = {
    "read-only": "Wakeful allows reading in the workspace, fetching, and the task's MCP servers. "
    "It refuses every other request.",
    "workspace": "Wakeful allows reading and changing files in the workspace, fetching, and the "
    "task's MCP servers. It refuses every other request, commands included.",
    "full": "Wakeful allows every request.",
}
# A change to one of these could run a command later, or widen what the next run may do.
_SETTINGS = {
    *(".git", ".claude", ".codex", ".gemini", ".opencode"),
    *(".mcp.json", "opencode.json", "opencode.jsonc"),
}


async def decide(job: Job, asked: Permission) -> tuple[Option | None, str | None]:
    """The option to answer with, and who refused, if it is a refusal."""
    mode, options = job.spec.mode, asked["options"]
    needed = await asyncio.to_thread(_least_mode, job, asked)
    # Once rather than always, which some agents write into their settings.
    yes, no = _first(options, "allow_once"), _first(options, "reject_once", "reject_always")
    if mode == "full" or needed in ("read-only", mode):
        if yes := yes or _first(options, "allow_always"):
            return yes, None
        return no, "The agent offered no way to allow it."
    if not job.attended:
        return no, f"The permission mode is {mode}, and this needs --permission-mode {needed}."
    question = job.mask(f"Allow this? {asked['call']}")
    index = await job.record.ask_person(question, [job.mask(option["name"]) for option in options])
    if index is None:
        return no, "The person did not answer."
    allowed = options[index]["kind"].startswith("allow")
    return options[index], None if allowed else "The person said no."


def _least_mode(job: Job, asked: Permission) -> PermissionMode:
    kind = asked["kind"]
    if asked["server"] or kind in ("think", "fetch"):
        return "read-only"
    workspace = Path(os.path.realpath(job.spec.workspace))
    try:
        paths = [Path(os.path.realpath(workspace / os.path.expanduser(p))) for p in asked["paths"]]
    except ValueError:
        return "full"
    if kind in ("read", "search"):
        # The run's folder holds the evidence that was too long for the prompt.
        readable = (workspace, Path(os.path.realpath(job.folder)))
        if all(any(map(path.is_relative_to, readable)) for path in paths):
            return "read-only"
    if kind in ("edit", "delete", "move") and paths and all(_writable(p, workspace) for p in paths):
        return "workspace"
    return "full"


def _writable(path: Path, workspace: Path) -> bool:
    inside = path.is_relative_to(workspace)
    return inside and _SETTINGS.isdisjoint(map(str.lower, path.relative_to(workspace).parts))


def _first(options: list[Option], *kinds: str) -> Option | None:
    return next((option for kind in kinds for option in options if option["kind"] == kind), None)
