"""The files that a run changed, with the button that undoes them."""

from typing import Any

from wakeful.errors import WakefulError
from wakeful.web.page import PageRequest, View, page

_ON_THE_RUNS_PAGE, _ON_THEIR_OWN = 10, 50


@page("/runs/{id}/changes", needs="run diff")
async def changes(request: PageRequest) -> View:
    run = (await request.perform("run get", id=request.id)).run
    files = await request.perform("run diff", id=run.id, limit=_ON_THEIR_OWN, cursor=request.cursor)
    return View("changes/changes.html", run=run, files=files)


async def first_changes(request: PageRequest, run_id: str) -> Any:
    """None where there are none to show, as for a run that is live or was not confined."""
    try:
        return await request.perform("run diff", id=run_id, limit=_ON_THE_RUNS_PAGE)
    except WakefulError:
        return None
