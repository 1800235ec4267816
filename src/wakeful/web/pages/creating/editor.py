"""The pages that make a task from a form, plain words or a template, edit it, and try it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from starlette.responses import Response

from wakeful.domain.choices import ScheduleChoices
from wakeful.domain.types import new_id
from wakeful.errors import WakefulError
from wakeful.taskfiles.reading import read_task_file
from wakeful.taskfiles.writing import keys_of
from wakeful.web.host_words import translated
from wakeful.web.page import View, done, page
from wakeful.web.pages.creating import fields
from wakeful.web.pages.creating.form import SCHEDULES, TaskForm, unfilled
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
        **await _form_values(visit, form),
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
    return View("creating/edit.html", **await _form_values(visit, form, task))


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


@page("/new/draft", method="POST", needs="task draft")
async def draft(visit: Visit) -> View:
    if not (words := visit.text("words").strip()):
        raise unfilled("words")
    drafted = await visit.ask("task draft", words=words, session=visit.text("session") or None)
    return View("creating/drafted.html", drafted=drafted, key=new_id("form"))


@page("/new/fill", method="POST", needs="task add")
async def from_candidate(visit: Visit) -> View:
    form = _form_of(visit, visit.text("text"), "draft")
    return View("creating/form.html", **await _form_values(visit, form))


@page("/new/template/{name}", method="POST", needs="template show")
async def from_template(visit: Visit) -> View:
    given = {name: visit.text(name) for name in visit.form}
    shown = await visit.ask("template show", template=visit.path["name"], parameters=given)
    for parameter in shown.template.parameters:
        if parameter.required and not visit.text(parameter.name).strip():
            raise unfilled(parameter.name)
    form = _form_of(visit, shown.text, shown.template.name)
    if "this workspace" in form["prompt"]:  # An empty folder would give it nothing to read.
        form.typed["place"] = "folder"
    return View("creating/form.html", **await _form_values(visit, form))


@page("/tasks/{id}/trials", needs="task run-now")
async def trials(visit: Visit) -> View:
    reply = await visit.ask("task get", id=visit.path["id"])
    task, run_id = reply.task, visit.query.get("run")
    ran = await visit.maybe("run get", id=run_id) if run_id else None
    ran = ran if ran and ran.run.task_id == task.id else None
    read = (it for it in (ran.evidence if ran else ()) if it.reason_code == "reading")
    return View(
        "creating/trials.html",
        task=task,
        receipt=reply.receipt,
        run=ran.run if ran else None,
        reading=next(read, None),
        times=await visit.ask("task preview", id=task.id),
        problem=None,
        channels=list(dict.fromkeys([*reply.receipt.delivery.channels, *task.channels])),
    )


@page("/trials/channel", method="POST", needs="channel test")
async def try_channel(visit: Visit) -> View:
    try:
        await visit.ask("channel test", name=visit.text("name"))
    except WakefulError as error:
        return View("creating/verdict.html", error=error)
    return View("creating/verdict.html", error=None)


@page("/tasks/{id}/webhook", method="POST", needs="task webhook")
async def webhook_secret(visit: Visit) -> View:
    reply = await visit.ask("task webhook", id=visit.path["id"])
    return View("creating/webhook.html", webhook=reply.webhook)


def _form_of(visit: Visit, task_file: str, name: str) -> TaskForm:
    given = read_task_file(task_file, f"{name}.md").choices.model_dump(mode="json")
    return TaskForm.showing(
        {fields.name_of(key): value for key, value in given.items()}, visit.zone.key
    )


async def _form_values(visit: Visit, form: TaskForm, task: Any = None) -> dict[str, Any]:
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
        # The form's own refusals are of a field that is not filled in yet.
        is_daily = form["schedule"] == "daily"
        has_time = any(form[it] and form.shows(it) for it in SCHEDULES)
        if error.field in ("time", "days") or not (is_daily or has_time):
            return {"times": None, "problem": _("Fill in the schedule to see its times.")}
        return {"times": None, "problem": translated(error.beside_field, error.code, _label)}
    return {"times": times, "problem": None}


def _label(flag: str) -> str:
    field = fields.fields().get(flag.removeprefix("--"))
    return f"“{_(field.form.label)}”" if field else flag


def _posted(visit: Visit) -> TaskForm:
    return TaskForm.posted((name, str(text)) for name, text in visit.form.multi_items())


@contextmanager
def _beside_its_field(form: TaskForm) -> Iterator[None]:
    try:
        yield
    except WakefulError as error:
        error.field = form.field_at_fault(error)
        raise
