"""The tool list. An agent pays for it in every request, so only the common things are spelt out."""

from functools import cache
from typing import Any

from mcp.types import Tool, ToolAnnotations

from wakeful.operations import agent_tool
from wakeful.operations.callers.access import ONLY_LOOKS
from wakeful.operations.catalog import OPERATIONS
from wakeful.operations.declare import Operation

GENERAL = "wakeful"
_TIMING = ("at", "in", "every", "cron", "tz")
_SHOWN_FIELDS = {
    "task add": (
        *("name", "prompt", "script", "message", *_TIMING, "maxExecutions"),
        *("watchUrl", "watchFile", "watchCommand", "workspace", "deliver", "idempotencyKey"),
    ),
    "task preview": ("id", *_TIMING),
    "task list": ("query", "all", "limit", "cursor"),
    "task get": ("id",),
    "task run-now": ("id", "wait", "noDeliver"),
    "task runs": ("id", "full", "limit", "cursor"),
}
FIRST_CLASS = {
    it.name.replace(" ", "_").replace("-", "_"): it for it in OPERATIONS if it.name in _SHOWN_FIELDS
}
_GENERAL_DESCRIPTION = (
    "Any Wakeful operation, such as `task update` or `task stop`. "
    'Operation "help" lists them, "help NAME" gives all the input of one, '
    'and "readme" tells how to write a task.'
)


def tools_for(allowed: list[Operation]) -> list[Tool]:
    general = Tool(
        name=GENERAL,
        description=_GENERAL_DESCRIPTION,
        input_schema=agent_tool.PARAMETERS,
        annotations=_annotations(allowed),
    )
    return [*(_tool(name) for name, it in FIRST_CLASS.items() if it in allowed), general]


@cache
def _tool(name: str) -> Tool:
    operation = FIRST_CLASS[name]
    fields, shown = operation.fields(), _SHOWN_FIELDS[operation.name]
    schema: dict[str, Any] = {
        "type": "object",
        "properties": {key: _property(key, fields[key]) for key in shown},
    }
    if required := [key for key in shown if fields[key]["required"]]:
        schema["required"] = required
    more = f' For more fields: wakeful "help {operation.name}".' * (len(fields) > 2 * len(shown))
    return Tool(
        name=name,
        description=" ".join(operation.help.split()) + more,
        input_schema=schema,
        annotations=_annotations([operation]),
    )


def _property(key: str, field: dict[str, Any]) -> dict[str, Any]:
    """Only the plainest keywords, which every model's API takes. The operation checks the rest."""
    kind = "string" if key == "cursor" else field["type"]  # nextCursor is text.
    items = {"items": {"type": field["items"]["type"]}} if kind == "array" else {}
    example = f" As in {field['examples'][-1]}." if "examples" in field else ""
    return {"type": kind, **items, "description": field["description"] + example}


def _annotations(operations: list[Operation]) -> ToolAnnotations:
    # Even adding a task counts as destructive: its commands can do anything.
    looks = all(it.reads or it.name in ONLY_LOOKS for it in operations)
    return ToolAnnotations(read_only_hint=looks, destructive_hint=not looks)
