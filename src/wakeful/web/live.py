"""The stream that tells a browser when to look again. It carries names, and never content."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from starlette.responses import Response, StreamingResponse

from wakeful.errors import WakefulError
from wakeful.ledger.ledger import Ledger
from wakeful.operations.callers.signing_in import SignIns
from wakeful.web.page import page
from wakeful.web.visit import Visit

_KEEP_ALIVE = 25.0
_REST = 0.15
_MOST_NAMED = 100


@page("/live")
async def live(visit: Visit) -> Response:
    headers = {"X-Accel-Buffering": "no"}  # Or nginx would hold the events back.
    return StreamingResponse(_changes(visit), headers=headers, media_type="text/event-stream")


async def _changes(visit: Visit) -> AsyncIterator[str]:
    ledger = visit.services[Ledger]
    with ledger.listening() as heard:
        yield "retry: 2000\n\n"
        while not ledger.dismissed:
            with suppress(TimeoutError):
                async with asyncio.timeout(_KEEP_ALIVE):
                    await heard.changed.wait()
            keys = set(heard.take())
            try:
                if not await visit.services[SignIns].signed_in(visit.cookie, same_machine=False):
                    yield "data: signed-out\n\n"
                    return
            except WakefulError:
                return
            if visit.call.is_limited or len(keys) > _MOST_NAMED:
                keys = {key.partition("_")[0] for key in keys}
            yield f"data: {' '.join(keys)}\n\n" if keys else ": still here\n\n"
            await asyncio.sleep(_REST)
