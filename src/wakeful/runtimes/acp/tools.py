"""The tools that Wakeful gives an external agent."""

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
from wakeful.runtimes.acp.wire import TOOL_SERVER, ToolAnswer
from wakeful.runtimes.answer.tracker import AnswerTracker
from wakeful.runtimes.protocol import HostTool, Job


class Tools:
    def __init__(self, job: Job, answer: AnswerTracker, of_servers: Sequence[HostTool]) -> None:
        """`of_servers` are the tools of those MCP servers that the host has started."""
        self._job = job
        self._answer = answer
        tools = [*job.host_tools, *of_servers]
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
