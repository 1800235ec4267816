"""Each command's reply, for people."""

from wakeful.cli.render import (
    changes,
    deliveries,
    devices,
    drafts,
    fleet,
    host,
    imports,
    memory,
    overview,
    profiles,
    reviews,
    runs,
    runtimes,
    sessions,
    settings,
    taskfiles,
    tasks,
    things,
    tokens,
    triggers,
    usage,
)
from wakeful.cli.terminal import Data, warnings

_RENDERERS = {
    command: renderer
    for module in (
        tasks,
        triggers,
        runs,
        changes,
        deliveries,
        sessions,
        host,
        profiles,
        memory,
        tokens,
        runtimes,
        usage,
        drafts,
        taskfiles,
        imports,
        things,
        reviews,
        devices,
        fleet,
        overview,
        settings,
    )
    for command, renderer in module.RENDERERS.items()
}


def render(command: str, data: Data) -> str:
    if "receipt" in data:
        return tasks.receipt_of(data)
    text = _RENDERERS[command](data)
    if command not in ("run logs", "session get") and data.get("nextCursor"):
        text += f"\nThere are more: add --cursor {data['nextCursor']}"
    return "\n".join([text, *warnings(data)])
