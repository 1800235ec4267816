"""The page behind a review link. The link is its only key, and a visit changes nothing."""

from starlette.responses import RedirectResponse, Response

from wakeful.errors import WakefulError
from wakeful.operations.delivery.draft_page import Decision, DraftPage
from wakeful.web.page import View, page
from wakeful.web.visit import Visit


@page("/review/{ticket}", public=True)
async def show(visit: Visit) -> View:
    try:
        state = await visit.services[DraftPage].look(visit.path["ticket"])
    except WakefulError as error:
        if error.code != "review_not_found":
            raise
        return View("review/review.html", http_status=404, status="expired", draft=None)
    return View("review/review.html", status=state.status, draft=state.draft)


@page("/review/{ticket}", method="POST", public=True)
async def decide(visit: Visit) -> Response:
    """A plain form, as a chat app's own browser may run no script."""
    verdict: Decision
    match visit.text("verdict"):
        case "approve":
            verdict = "approve"
        case "reject":
            verdict = "reject"
        case _:
            raise WakefulError("input_invalid", "The verdict is approve or reject.")
    try:
        await visit.services[DraftPage].decide(visit.path["ticket"], verdict, visit.text("version"))
    except WakefulError as error:
        if error.code not in ("review_not_found", "draft_changed"):  # The page itself shows these.
            raise
    return RedirectResponse(visit.request.url.path, 303)
