"""The outbox: drafts to decide on, doubts to settle, and all that was sent."""

from starlette.responses import Response

from wakeful.errors import WakefulError, msg
from wakeful.web.page import View, done, page
from wakeful.web.visit import Visit, _

_DRAFTS_SHOWN, _DOUBTS_SHOWN = 8, 40


@page("/outbox", needs="delivery list")
async def outbox(visit: Visit) -> View:
    query = visit.query
    if not {"status", "task", "channel"} & query.keys():
        return await _waiting(visit)
    status = query.get("status", "all")
    listed = await visit.ask(
        "delivery list",
        status=None if status == "all" else status,
        **{name: query.get(name) or None for name in ("task", "channel", "cursor")},
    )
    return View("outbox/history.html", listed=listed, tab=f"/outbox?status={status}")


async def _waiting(visit: Visit) -> View:
    held = await visit.ask("delivery list", status="held", limit=_DRAFTS_SHOWN)
    drafts = [await visit.maybe("delivery get", id=it.id) for it in held.items]
    doubts = {
        status: await visit.ask("delivery list", status=status, limit=_DOUBTS_SHOWN)
        for status in ("unknown", "failed")
    }
    return View(
        "outbox/waiting.html",
        drafts=[it.delivery for it in drafts if it],
        more_drafts=held.next_cursor,
        doubts=doubts,
        tab="/outbox",
    )


@page("/outbox/{id}", needs="delivery get")
async def delivery(visit: Visit) -> View:
    reply = await visit.ask("delivery get", id=visit.path["id"])
    return View("outbox/delivery.html", delivery=reply.delivery)


@page("/outbox/{id}/approve", method="POST", needs="delivery approve")
async def approve_edited(visit: Visit) -> Response:
    """Not through /do/, which leaves out a blank field, and so would send the unedited text."""
    if not (body := visit.text("body")).strip():
        message = msg("The text is empty. To send nothing, reject the draft.")
        raise WakefulError("body_empty", message, field="body")
    await visit.ask("delivery approve", id=visit.path["id"], body=body)
    return done(_("Approved"))
