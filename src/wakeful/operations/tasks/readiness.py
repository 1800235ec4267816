"""TEMPORARY"""

from wakeful.domain.task import Task
from wakeful.engine.engine import Engine
from wakeful.operations.tasks.receipt import TaskWarnings


async def obstacles(engine: Engine, tasks: list[Task]) -> list[list[str]]:
    return await engine[TaskWarnings].obstacles(tasks)
