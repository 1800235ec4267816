"""Which of an MCP server's tools a task has. --tools names them as SERVER__TOOL, with * for any."""

from wakeful.domain.spec import TaskSpec


def named_mcp_tools(spec: TaskSpec, server: str | None = None) -> list[str]:
    """Those of --tools that are this server's, or any server's. With none, it has them all."""
    names = [name for name in spec.tools or () if "__" in name]
    return [name for name in names if server is None or server_of(spec, name) == server]


def server_of(spec: TaskSpec, tool: str) -> str | None:
    """The longest name that fits, since a server's name may hold __ too."""
    return max((it for it in spec.mcp if tool.startswith(f"{it}__")), key=len, default=None)
