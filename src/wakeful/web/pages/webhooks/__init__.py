"""A task's webhook: its address, and the secret that it takes."""

from starlette.responses import Response

from wakeful.errors import WakefulError
from wakeful.web.page import View, done, page
from wakeful.web.visit import Visit, _


@page("/tasks/{id}/webhook", needs="task webhook")
async def webhook(visit: Visit) -> View:
    reply = await visit.ask("task get", id=visit.path["id"])
    return View("webhooks/webhook.html", task=reply.task, warnings=reply.receipt.warnings)


@page("/tasks/{id}/webhook/issued", method="POST", needs="secret set")
async def use_issued_secret(visit: Visit) -> Response:
    task = (await visit.ask("task get", id=visit.path["id"])).task
    name = f"WEBHOOK_{task.id.upper()}"
    try:
        await visit.ask("secret set", name=name, value=visit.text("value"), profile=task.profile)
    except WakefulError as error:
        error.field = "value"
        raise
    await visit.ask("task webhook", id=task.id, useSecret=name)
    return done(_("Saved"), go=f"/tasks/{task.id}/webhook")
