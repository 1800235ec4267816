"""Wakeful's operations as one tool, which explains them only when asked: each byte is paid for."""

import json
from functools import partial
from typing import Any

from wakeful.engine.engine import Engine
from wakeful.engine.live import LiveRun
from wakeful.errors import WakefulError, did_you_mean
from wakeful.operations.catalog import OPERATIONS
from wakeful.operations.declare import Call, Operation
from wakeful.operations.perform import perform
from wakeful.runtimes.protocol import HostTool

_OPEN = {operation.name: operation for operation in OPERATIONS if operation.for_runs}
_DESCRIPTION = (
    "Use Wakeful: lasting memory, this task's notebook and comments, tasks, goals. "
    'Operation "help" lists them all; "help NAME" gives the input of one.'
)
_PARAMETERS = {
    "type": "object",
    "properties": {"operation": {"type": "string"}, "input": {"type": "object"}},
    "required": ["operation"],
}


def toolkit(engine: Engine, run: LiveRun) -> list[HostTool]:
    return [HostTool("wakeful", _DESCRIPTION, _PARAMETERS, partial(_use, Call(engine, run, True)))]


async def _use(call: Call, arguments: dict[str, Any]) -> str:
    name = " ".join(str(arguments.get("operation", "")).lower().replace("_", " ").split())
    if name == "help":
        return "\n".join(f"{it.name}: {it.summary}" for it in _OPEN.values())
    operation = _OPEN.get(name.removeprefix("help "))
    if operation is None:
        hint = did_you_mean(name, list(_OPEN)) or ' Use "help" to list them.'
        raise WakefulError("unknown_command", f"There is no operation {name!r}.{hint}")
    if name.startswith("help "):
        return _explain(operation)
    given = arguments.get("input") or {}
    body = given if isinstance(given, str) else json.dumps(given)  # Some models send it as text.
    return (await perform(call, operation, body.encode())).model_dump_json(exclude_none=True)


def _explain(operation: Operation) -> str:
    lines = [operation.help, "Input:"]
    for key, field in operation.fields().items():
        shape = "|".join(field.get("enum", [field.get("type", "object")]))
        lines.append(f"{key} ({shape}{', required' * field['required']}): {field['description']}")
    return "\n".join(lines)
