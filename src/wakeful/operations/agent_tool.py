"""Wakeful's operations as one tool, which explains them only when asked: each byte is paid for."""

import json
from functools import partial
from typing import Any

from wakeful.engine.engine import Engine
from wakeful.engine.running.live import LiveRun
from wakeful.errors import WakefulError, did_you_mean
from wakeful.operations.declare import Call, Operation
from wakeful.operations.finding import every_operation
from wakeful.operations.perform import perform
from wakeful.runtimes.protocol import HostTool

_DESCRIPTION = (
    "Use Wakeful: lasting memory, this task's notebook and comments, tasks, goals. "
    'Operation "help" lists them all; "help NAME" gives the input of one.'
)
PARAMETERS = {
    "type": "object",
    "properties": {"operation": {"type": "string"}, "input": {"type": "object"}},
    "required": ["operation"],
}


def toolkit(engine: Engine, run: LiveRun) -> list[HostTool]:
    own = HostTool("wakeful", _DESCRIPTION, PARAMETERS, partial(_use, Call(engine, run, True)))
    if not run.started.drafting:
        return [own]
    from wakeful.operations.drafts.tools import DraftingTools  # With its many languages' words.

    drafting = DraftingTools(engine, run).offered()
    return drafting if run.started.drafting == "draft" else [own, *drafting]


async def _use(call: Call, arguments: dict[str, Any]) -> str:
    name, offered = name_in(arguments), [it for it in await every_operation() if it.for_runs]
    if asks_for_help(name):
        return help_on(name, offered)
    reply = await perform(call, find(name, offered), fields_in(arguments))
    return reply.model_dump_json(exclude_none=True)


def name_in(arguments: dict[str, Any]) -> str:
    return " ".join(str(arguments.get("operation", "")).lower().replace("_", " ").split())


def fields_in(arguments: dict[str, Any]) -> bytes:
    given = arguments.get("input") or {}
    return (given if isinstance(given, str) else json.dumps(given)).encode()  # Some send text.


def asks_for_help(name: str) -> bool:
    return name.partition(" ")[0] == "help"


def help_on(name: str, offered: list[Operation]) -> str:
    if name == "help":
        return "\n".join(f"{it.name}: {it.summary}" for it in offered)
    return _explain(find(name.removeprefix("help "), offered))


def find(name: str, offered: list[Operation]) -> Operation:
    for operation in offered:
        if operation.name.replace("-", " ") == name.replace("-", " "):
            return operation
    hint = did_you_mean(name, [it.name for it in offered]) or ' Use "help" to list them.'
    raise WakefulError("unknown_command", f"There is no operation {name!r}.{hint}")


def _explain(operation: Operation) -> str:
    lines = [operation.help, "Input:"]
    for key, field in operation.fields().items():
        shape = "|".join(field.get("enum", [field.get("type", "object")]))
        lines.append(f"{key} ({shape}{', required' * field['required']}): {field['description']}")
    return "\n".join(lines)
