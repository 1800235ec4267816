"""A task's MCP servers, as an agent with no sandbox is told of them, to start them itself."""

from collections.abc import Mapping
from typing import Any

from wakeful.config.mcp import McpServer, find_server, with_program, with_secrets
from wakeful.domain.spec import TaskSpec
from wakeful.processes.environment import child_environment
from wakeful.runtimes.protocol import Job


def locate(name: str, spec: TaskSpec, known: Mapping[str, McpServer]) -> McpServer:
    path = child_environment(spec.path)["PATH"]
    return with_program(name, find_server(name, known), path, spec.workspace)


def for_agent(name: str, job: Job, known: Mapping[str, McpServer]) -> dict[str, Any]:
    server = with_secrets(name, locate(name, job.spec, known), job.secrets)
    if server.url:
        return {"type": "http", "name": name, "url": server.url, "headers": _pairs(server.headers)}
    return {"name": name, "command": server.command, "args": server.args, "env": _pairs(server.env)}


def has_timeouts(server: McpServer) -> bool:
    return not server.model_fields_set.isdisjoint(("start_timeout", "call_timeout"))


def _pairs(values: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in values.items()]
