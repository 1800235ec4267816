"""Answering an agent that asks for permission."""

import asyncio
import os

from wakeful.domain.spec import PermissionMode
from wakeful.runtimes.acp.wire import Option, Permission
from wakeful.runtimes.protocol import Job

MEANINGS: dict[PermissionMode, str] = {
    "read-only": "The agent runs in Wakeful's sandbox, where it can write only to a home and a "
    "scratch folder of its own. Wakeful refuses the commands that it asks about.",
    "workspace": "The default. The agent and its commands run unasked in Wakeful's sandbox, with a "
    "home of their own. MCP servers are not confined.",
    "full": "The agent has all of the user's rights, and Wakeful allows every request.",
}
_WRITING = ("edit", "delete", "move")


async def decide(job: Job, asked: Permission) -> tuple[Option | None, str | None]:
    """The option to answer with, and who refused, if it is a refusal."""
    options = asked["options"]
    # Once rather than always, which some agents write into their settings.
    yes, no = _first(options, "allow_once"), _first(options, "reject_once", "reject_always")
    if why := await asyncio.to_thread(_closed, job, asked):
        return no, why
    only_looks = asked["server"] or asked["kind"] in ("read", "search", "think", "fetch")
    if job.spec.mode != "read-only" or only_looks:
        if yes := yes or _first(options, "allow_always"):
            return yes, None
        return no, "The agent offered no way to allow it."
    if not job.attended or asked["kind"] in _WRITING:
        return no, "The permission mode is read-only, and this needs --permission-mode workspace."
    question = job.mask(f"Allow this? {asked['call']}")
    index = await job.record.ask_person(question, [job.mask(option["name"]) for option in options])
    if index is None:
        return no, "The person did not answer."
    allowed = options[index]["kind"].startswith("allow")
    return options[index], None if allowed else "The person said no."


def _closed(job: Job, asked: Permission) -> str | None:
    """The sandbox would stop it anyway. Refusing first gives the owner the flag that opens it."""
    writes = asked["kind"] in _WRITING and job.spec.mode != "read-only"
    if job.sandbox and (writes or asked["kind"] in ("read", "search")):
        try:
            for path in asked["paths"]:
                job.sandbox.policy.require(os.path.join(job.spec.workspace, path), write=writes)
        except (PermissionError, ValueError) as error:
            return str(error)
    return None


def _first(options: list[Option], *kinds: str) -> Option | None:
    return next((option for kind in kinds for option in options if option["kind"] == kind), None)
