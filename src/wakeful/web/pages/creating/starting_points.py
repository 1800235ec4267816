"""Plain words and templates, which lead to a task or to a filled-in form."""

from wakeful.domain.types import new_id
from wakeful.errors import WakefulError
from wakeful.taskfiles.reading import read_task_file
from wakeful.web.page import View, page
from wakeful.web.pages.creating.editor import editor
from wakeful.web.pages.creating.fields import name_of
from wakeful.web.pages.creating.form import TaskForm
from wakeful.web.visit import Visit, _


@page("/new/draft", method="POST", needs="task draft")
async def draft(visit: Visit) -> View:
    if not (words := visit.text("words").strip()):
        raise _unfilled("words")
    drafted = await visit.ask("task draft", words=words, session=visit.text("session") or None)
    return View("creating/drafted.html", drafted=drafted, key=new_id("form"))


@page("/new/fill", method="POST", needs="task add")
async def from_candidate(visit: Visit) -> View:
    form = _form_of(visit, visit.text("text"), "draft")
    return View("creating/form.html", **await editor(visit, form))


@page("/new/template/{name}", method="POST", needs="template show")
async def from_template(visit: Visit) -> View:
    given = {name: visit.text(name) for name in visit.form}
    shown = await visit.ask("template show", template=visit.path["name"], parameters=given)
    for parameter in shown.template.parameters:
        if parameter.required and not visit.text(parameter.name).strip():
            raise _unfilled(parameter.name)
    form = _form_of(visit, shown.text, shown.template.name)
    if "this workspace" in form["prompt"]:  # An empty folder would give it nothing to read.
        form.typed["place"] = "folder"
    return View("creating/form.html", **await editor(visit, form))


def _form_of(visit: Visit, task_file: str, name: str) -> TaskForm:
    given = read_task_file(task_file, f"{name}.md").choices.model_dump(mode="json")
    return TaskForm.showing({name_of(key): value for key, value in given.items()}, visit.zone.key)


def _unfilled(field: str) -> WakefulError:
    return WakefulError("input_invalid", _("Fill this in."), {"field": field})
