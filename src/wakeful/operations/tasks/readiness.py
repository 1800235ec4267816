"""What would block the runs of many tasks, asking once about those that are equipped alike."""

import asyncio

from wakeful.domain.agent import with_defaults
from wakeful.domain.task import Task
from wakeful.engine.engine import Engine
from wakeful.engine.preparing.preflight import preflight


async def obstacles(engine: Engine, tasks: list[Task]) -> list[list[str]]:
    """For each task, the missing folders, skills, secrets and models, each with its fix."""
    ids = list({task.agent_id for task in tasks})
    agents = {it.agent_id: it for it in await engine.ledger.read(lambda it: it.agents.all(ids))}
    found: dict[str, list[str]] = {}

    def of(task: Task) -> list[str]:
        spec = with_defaults(task.spec, agents.get(task.agent_id))
        if spec.workspace.endswith(
            task.id
        ):  # A folder of its own, which is made when it is stored.
            spec = spec.model_copy(update={"workspace": engine.parts.home.folder})
        equipment = (spec.workspace, spec.runtime, spec.profile, spec.model, spec.fallback_model)
        sender = spec.watch if spec.watch and spec.watch.secret_names else None
        secrets = (spec.secrets, spec.env_file, spec.mode, sender)
        kind = repr((equipment, spec.skills, secrets, spec.tools, spec.mcp))
        if kind not in found:
            found[kind] = [it.message for it in preflight(spec, None, engine.parts).problems]
        return found[kind]

    return await asyncio.to_thread(lambda: list(map(of, tasks)))
