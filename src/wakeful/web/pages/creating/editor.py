"""The form's pages: new, edit, and the preview of its times."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from starlette.responses import Response

from wakeful.domain.choices import ScheduleChoices
from wakeful.domain.types import new_id
from wakeful.errors import WakefulError
from wakeful.taskfiles.writing import keys_of
from wakeful.web.host_words import translated
from wakeful.web.page import View, done, page
from wakeful.web.pages.creating import fields
from wakeful.web.pages.creating.blame import blame
from wakeful.web.pages.creating.form import TaskForm, Unfilled
from wakeful.web.visit import Visit, _

_TIMING = {fields.name_of(name) for name in ScheduleChoices.model_fields}


@page("/new", needs="task add")
async def new(visit: Visit) -> View:
    form = TaskForm.showing({"workspace": visit.query.get("workspace")}, visit.zone.key)
    shown = await visit.maybe("settings show")
    templates = await visit.maybe("template list")
    return View(
        "creating/new.html",
        templates=templates.items if templates else [],
        has_model=shown is None or shown.settings.model is not None,
        **await editor(visit, form),
    )


@page("/new", method="POST", needs="task add")
async def create(visit: Visit) -> Response:
    form, trying = _posted(visit), visit.text("then") == "try"
    with _beside_its_field(form):
        form.require_filled()
        operation = "task create-direct" if trying else "task add"
        reply = await visit.ask(operation, idempotencyKey=visit.text("key"), **form.as_new())
    task = reply.model_dump()["task"]  # The reply to a second click is a stored one, untyped.
    to_trials = trying or bool(form["on-webhook"])  # The webhook's secret is there.
    return done(_("Created"), go=f"/tasks/{task['id']}{'/trials' * to_trials}")


@page("/tasks/{id}/edit", needs="task update")
async def edit(visit: Visit) -> View:
    task = (await visit.ask("task get", id=visit.path["id"])).task
    form = TaskForm.showing(keys_of(task), task.tz)
    return View("creating/edit.html", **await editor(visit, form, task))


@page("/tasks/{id}/edit", method="POST", needs="task update")
async def save(visit: Visit) -> Response:
    form, id = _posted(visit), visit.path["id"]
    with _beside_its_field(form):
        form.require_filled()
        if change := form.as_change(visit.text("before")):
            await visit.ask("task update", id=id, **change)
    message = _("Saved") if change else _("Nothing was changed")
    return done(message, go=f"/tasks/{id}{'/trials' * (visit.text('then') == 'try')}")


@page("/new/preview", method="POST", needs="task preview")
async def preview(visit: Visit) -> View:
    form, id = _posted(visit), visit.text("id") or None
    return View("creating/preview.html", **await _times(visit, form, id, visit.text("before")))


async def editor(visit: Visit, form: TaskForm, task: Any = None) -> dict[str, Any]:
    """What form.html needs."""
    agents = await visit.maybe("agent list", local=True)
    listed = await visit.maybe("channel list", limit=200)
    token = visit.call.token
    known = [it.name for it in listed.items] if listed else token.channels if token else []
    named = [*form["deliver"].split(), *form["review-via"].split()]
    before = form.fingerprint() if task else ""
    return {
        "form": form,
        "task": task,
        "before": before,
        "key": new_id("form"),
        "agents": agents.items if agents else [],
        "channels": {name: name for name in (*named, *known)},  # A new order would be a change.
        "FIELDS": fields.fields(),
        "fields_in": fields.fields_in,
        "answers_to": fields.answers_to,
        **await _times(visit, form, task and task.id, before),
    }


async def _times(visit: Visit, form: TaskForm, id: str | None, before: str) -> dict[str, Any]:
    if form["schedule"] == "hand":
        return {"times": None, "problem": None}
    try:
        change = form.as_change(before, among=_TIMING)
        if id and "clear" not in change:  # Only the stored task knows its anchor and its count.
            times = await visit.ask("task preview", id=id, **change)
        else:
            times = await visit.ask("task preview", **form.as_change("", among=_TIMING))
    except WakefulError as error:
        unfinished = isinstance(error, Unfilled) or error.message.startswith("Name a task")
        problem = _("Fill in the schedule to see its times.")
        said = translated(blame(error, form)[1], error.code)
        return {"times": None, "problem": problem if unfinished else said}
    return {"times": times, "problem": None}


def _posted(visit: Visit) -> TaskForm:
    return TaskForm.posted((name, str(text)) for name, text in visit.form.multi_items())


@contextmanager
def _beside_its_field(form: TaskForm) -> Iterator[None]:
    try:
        yield
    except WakefulError as error:
        field, words = blame(error, form)
        if field is None:
            raise
        words = _(words) if isinstance(error, Unfilled) else words
        raise WakefulError(error.code, words, {"field": field}) from None
