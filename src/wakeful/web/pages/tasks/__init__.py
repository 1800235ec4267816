"""The list of tasks, and each task's own page."""

import json
import shlex
from typing import Any

from wakeful.errors import WakefulError
from wakeful.operations.tasks.views import TaskView
from wakeful.web.page import View, page
from wakeful.web.pages.tasks.timeline import draw
from wakeful.web.visit import Visit

_TASKS_SHOWN, _RUNS_LISTED, _RUNS_DRAWN, _COMMENTS_SHOWN = 25, 10, 60, 20


@page("/tasks", needs="task list")
async def tasks(visit: Visit) -> View:
    chosen: dict[str, Any] = {
        key: visit.query.get(key) or None for key in ("status", "tag", "query", "cursor")
    }
    failing = {"status": None, "failing": True} if chosen["status"] == "failing" else {}
    listed = await visit.ask("task list", limit=_TASKS_SHOWN, summary=True, **chosen | failing)
    return View("tasks/tasks.html", listed=listed, **chosen)


@page("/tasks/{id}", needs="task get")
async def task(visit: Visit) -> View:
    reply = await visit.ask("task get", id=visit.path["id"])
    id, cursor = reply.task.id, visit.query.get("cursor")
    timeline = await visit.ask("task timeline", id=id, limit=_RUNS_DRAWN, cursor=cursor)
    explained, puzzle = None, None
    if at := visit.query.get("at"):
        try:
            explained = await visit.ask("task explain", id=id, at=at)
        except WakefulError as error:
            puzzle = error
    said_before = visit.query.get("comments")
    return View(
        "tasks/task.html",
        reply=reply,
        task=reply.task,
        source=_source(reply.task),
        checkpoint=_checkpoint(reply.task),
        approvals=await visit.ask("task approvals", id=id),
        timeline=timeline,
        lanes=draw(timeline),
        explained=explained,
        puzzle=puzzle,
        refused=await visit.ask("task refusals", id=id),
        runs=await visit.ask("task runs", id=id, limit=_RUNS_LISTED, cursor=cursor),
        comments=await visit.ask("task comments", id=id, limit=_COMMENTS_SHOWN, cursor=said_before),
    )


def _source(task: TaskView) -> str | None:
    """What is asked at each slot."""
    if task.watch:
        return task.watch.target
    if task.trigger and task.trigger.detector.type == "command":
        command = task.trigger.detector.command
        return shlex.join([command.executable, *command.args])
    return None


def _checkpoint(task: TaskView) -> str | None:
    value = task.trigger_state and task.trigger_state.checkpoint
    return None if value is None else json.dumps(value, indent=2, ensure_ascii=False)
