"""What the reviews' tools import from here."""

from typing import Any, TypeVar

from wakeful.domain.tools import Tool, ToolError
from wakeful.domain.tools import tool_schema as schema

__all__ = ["Tool", "ToolError", "read_arguments", "schema"]
_T = TypeVar("_T", bound=Tool)


def read_arguments(tool: type[_T], arguments: dict[str, Any]) -> _T:
    return tool.parse(arguments)
