"""GET /metrics. Until the first scrape it costs nothing, not even an import."""

from typing import TYPE_CHECKING

from starlette.responses import Response

from wakeful.errors import WakefulError
from wakeful.operations.declare import Call

if TYPE_CHECKING:
    from wakeful.api.meters import Meters


class Metrics:
    def __init__(self) -> None:
        self._meters: Meters | None = None

    async def scrape(self, call: Call) -> Response:
        reads = call.token is None or not {"read", "admin"}.isdisjoint(call.token.scopes)
        if call.run is not None or call.agents is not None or not reads:
            raise WakefulError(
                "forbidden",
                "Metrics need a token from `wakeful token create --scope read`, tied to no agent.",
            )
        from wakeful.api.meters import CONTENT_TYPE, Meters

        self._meters = self._meters or Meters(call.engine)
        return Response(await self._meters.read(), media_type=CONTENT_TYPE)
