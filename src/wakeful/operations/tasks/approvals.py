"""Letting a task use files that a confined run has changed."""

import asyncio

from wakeful.domain.agent import with_defaults
from wakeful.domain.choices import Short
from wakeful.domain.types import Model, option
from wakeful.engine.lookup import find_task
from wakeful.engine.preparing.preflight import provision
from wakeful.operations.declare import Call, operation
from wakeful.operations.tasks.receipt import TaskReply, task_reply
from wakeful.sandbox.changes.journal import Journal


class Approve(Model):
    id: Short = option("The task's id or name.", "ID", default=..., style="positional")


@operation("task approve", "wakeful task approve nightly-build", fails=("task_not_found",))
async def approve(call: Call, given: Approve) -> TaskReply:
    """Let a task's unconfined commands use the files that a confined run changed."""
    engine, parts = call.engine, call.engine.parts
    task = await engine.ledger.read(lambda books: find_task(books, given.id))
    agent = await engine.ledger.read(lambda books: books.agents.get(task.agent_id))
    held = (await asyncio.to_thread(provision, with_defaults(task.spec, agent), task, parts)).held
    for path in held:
        await asyncio.to_thread(Journal(parts.home).approve, path)
    return await task_reply(engine, "approve", task, changed=bool(held))
