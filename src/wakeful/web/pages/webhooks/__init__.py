"""A task's webhook: its address, and the secret that it takes."""

from starlette.responses import Response

from wakeful.domain.choices import at_fault
from wakeful.web.page import PageRequest, View, _, done, page


@page("/tasks/{id}/webhook", needs="task webhook")
async def webhook(request: PageRequest) -> View:
    reply = await request.perform("task get", id=request.id)
    return View("webhooks/webhook.html", task=reply.task, warnings=reply.receipt.warnings)


@page("/tasks/{id}/webhook/issued", method="POST", needs="secret set")
async def use_issued_secret(request: PageRequest) -> Response:
    task = (await request.perform("task get", id=request.id)).task
    name = f"WEBHOOK_{task.id.upper()}"
    value = request.text("value")
    with at_fault("value"):
        await request.perform("secret set", name=name, value=value, profile=task.profile)
    await request.perform("task webhook", id=task.id, useSecret=name)
    return done(_("Saved"), go=f"/tasks/{task.id}/webhook")
