"""The outbox: held drafts, failed and unknown deliveries, and the history."""

from starlette.responses import Response

from wakeful.errors import WakefulError, msg
from wakeful.web.page import PageRequest, View, _, done, page

_DRAFTS_SHOWN, _UNDELIVERED_SHOWN = 8, 40


@page("/outbox", needs="delivery list")
async def outbox(request: PageRequest) -> View:
    query = request.query
    if not {"status", "task", "channel"} & query.keys():
        return await _waiting(request)
    status = query.get("status", "all")
    listed = await request.perform(
        "delivery list",
        status=None if status == "all" else status,
        **{name: query.get(name) or None for name in ("task", "channel", "cursor")},
    )
    return View("outbox/history.html", listed=listed, tab=f"/outbox?status={status}")


async def _waiting(request: PageRequest) -> View:
    held = await request.perform("delivery list", status="held", limit=_DRAFTS_SHOWN)
    drafts = [await request.perform_or_none("delivery get", id=it.id) for it in held.items]
    undelivered = {
        status: await request.perform("delivery list", status=status, limit=_UNDELIVERED_SHOWN)
        for status in ("unknown", "failed")
    }
    return View(
        "outbox/waiting.html",
        drafts=[it.delivery for it in drafts if it],
        more_drafts=held.next_cursor,
        undelivered=undelivered,
        tab="/outbox",
    )


@page("/outbox/{id}", needs="delivery get")
async def delivery(request: PageRequest) -> View:
    reply = await request.perform("delivery get", id=request.id)
    return View("outbox/delivery.html", delivery=reply.delivery)


@page("/outbox/{id}/approve", method="POST", needs="delivery approve")
async def approve_edited(request: PageRequest) -> Response:
    """Not through /do/, which leaves out a blank field, and so would send the unedited text."""
    if not (body := request.text("body")).strip():
        message = msg("The text is empty. To send nothing, reject the draft.")
        raise WakefulError("body_empty", message, field="body")
    await request.perform("delivery approve", id=request.id, body=body)
    return done(_("Approved"))


@page("/outbox/{id}/reply", method="POST", needs="delivery reply")
async def reply(request: PageRequest) -> Response:
    """A word such as `snooze` needs no model, and so has no run to go to."""
    replied = await request.perform("delivery reply", id=request.id, text=request.text("text"))
    return done(" ".join(replied.said) or None, go=replied.run and f"/runs/{replied.run.id}")
