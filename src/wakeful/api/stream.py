"""Live changes, as server-sent events."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial

from wakeful.errors import WakefulError
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.transaction import Reader
from wakeful.operations.declare import Call

_KEEP_ALIVE = 15.0
_GATHER = 0.05  # Changes that come together share a read.
_NEEDS = {"task": "tasks", "run": "tasks", "turn": "sessions", "delivery": "read"}


async def changes(
    call: Call, ledger: Ledger, check_token: Callable[[], Awaitable[Call]]
) -> AsyncIterator[str]:
    """Each event gives a thing's current state, so a slow reader skips steps and never lags."""
    with ledger.listening() as heard:
        yield ": listening\n\n"
        while not ledger.dismissed:
            with suppress(TimeoutError):
                async with asyncio.timeout(_KEEP_ALIVE):
                    await heard.changed.wait()
            await asyncio.sleep(_GATHER)
            try:
                await check_token()
                events = await ledger.read(partial(_describe, call=call, keys=heard.take()))
            except WakefulError:
                return
            yield "".join(events) or ": still here\n\n"


def _describe(tx: Reader, call: Call, keys: list[str]) -> list[str]:
    scopes = {"read"} if call.token is None else set(call.token.scopes)
    events = []
    for kind, agent_id, data in filter(None, (_current_state(tx, key) for key in keys)):
        in_scope = not scopes.isdisjoint({"read", "admin", _NEEDS[kind]})
        if in_scope and (call.agents is None or agent_id in call.agents):
            events.append(f"event: {kind}\ndata: {json.dumps(data)}\n\n")
    return events


def _current_state(tx: Reader, key: str) -> tuple[str, str | None, dict[str, object]] | None:
    if key.startswith("task_"):
        task = tx.tasks.get(key)
        return (
            "task",
            task.agent_id if task else None,
            {"id": key, "status": task.status if task else "deleted"},
        )
    if key.startswith("run_") and (run := tx.runs.get(key)):
        owner = tx.tasks.get(run.task_id) if run.task_id else tx.sessions.get(run.session_id or "")
        data = {"id": key, "status": run.status, "taskId": run.task_id, "sessionId": run.session_id}
        return "run" if run.task_id else "turn", owner.agent_id if owner else None, {**data}
    if key.startswith("dlv_") and (delivery := tx.deliveries.get(key)):
        return "delivery", None, {"id": key, "status": delivery.status, "runId": delivery.run_id}
    return None
