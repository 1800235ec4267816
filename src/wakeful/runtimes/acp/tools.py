"""An external agent's tool calls: running Wakeful's tools, and permitting the agent's own."""

import asyncio
import os
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from wakeful.domain.tools import (
    ExitTask,
    ReportResult,
    ToolError,
    ToolSchema,
    say_faults,
    tool_schema,
    without_nulls,
)
from wakeful.errors import WakefulError
from wakeful.runtimes.acp.wire import TOOL_SERVER, Option, Permission, ToolAnswer
from wakeful.runtimes.answer.tracker import AnswerTracker
from wakeful.runtimes.protocol import HostTool, Job

_WRITING = ("edit", "delete", "move")


class Tools:
    """The tools that the host carries out for the agent."""

    def __init__(self, job: Job, answer: AnswerTracker, mcp_tools: Sequence[HostTool]) -> None:
        """`mcp_tools` are the tools of those MCP servers that the host has started."""
        self._job = job
        self._answer = answer
        tools = [*job.host_tools, *mcp_tools]
        if job.spec.ai_can_exit:
            tools.append(HostTool(**tool_schema(ExitTask), call=self._exit_task))
        if job.reports:
            tools.append(HostTool(**tool_schema(ReportResult), call=self._report))
        self._tools = {tool.name: tool for tool in tools}

    @property
    def schemas(self) -> dict[str, list[ToolSchema]]:
        """By the MCP server that the agent gets them from."""
        found: dict[str, list[ToolSchema]] = {}
        for name, tool in self._tools.items():
            theirs = (it for it in self._job.spec.mcp if name.startswith(f"{it}__"))
            found.setdefault(next(theirs, TOOL_SERVER), []).append(
                ToolSchema(name=name, description=tool.description, parameters=tool.parameters)
            )
        return found

    async def call(self, name: str, arguments: dict[str, Any]) -> ToolAnswer:
        if name not in self._tools:
            return ToolAnswer(text=f"This run has no tool named {name}.", failed=True)
        try:
            text, failed = await self._tools[name].call(arguments), False
        except ValidationError as error:
            text, failed = f"Bad arguments. {say_faults(error)}", True
        except (WakefulError, ToolError) as error:
            text, failed = str(error), True
        return ToolAnswer(text=self._job.mask(text), failed=failed)

    async def _exit_task(self, arguments: dict[str, Any]) -> str:
        await self._job.record.exit_task(ExitTask.model_validate(arguments).reason)
        return "The task has ended. This run goes on."

    async def _report(self, arguments: dict[str, Any]) -> str:
        self._answer.take_report(ReportResult.model_validate(without_nulls(arguments)))
        return "Recorded. End your turn now."


async def decide_permission(job: Job, asked: Permission) -> tuple[Option | None, str | None]:
    """The option to answer with, and who refused, if it is a refusal."""
    options = asked["options"]
    # Once rather than always, which some agents write into their settings.
    yes, no = _first(options, "allow_once"), _first(options, "reject_once", "reject_always")
    if why := await asyncio.to_thread(_refused_by_policy, job, asked):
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


def _refused_by_policy(job: Job, asked: Permission) -> str | None:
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
