"""The plans that wait for their next request."""

import asyncio

from wakeful.domain.types import new_id
from wakeful.errors import WakefulError, msg
from wakeful.operations.taskfiles.apply.planning import Plan

_PATIENCE = 120  # Seconds between two requests.
_MOST_WAITING = 8
_waiting: dict[str, tuple[Plan, asyncio.TimerHandle]] = {}


def put_aside(plan: Plan) -> str:
    """Keep it for the next request, which must name the id that this gives."""
    if len(_waiting) == _MOST_WAITING:
        _waiting.pop(next(iter(_waiting)))[1].cancel()
    upload = new_id("upload")
    _waiting[upload] = plan, asyncio.get_running_loop().call_later(_PATIENCE, _waiting.pop, upload)
    return upload


def take_up(upload: str, place: str, actor: str) -> Plan:
    plan = _waiting[upload][0] if upload in _waiting else None
    if plan is None or (place, actor) != (plan.gathered.place, plan.gathered.actor):
        message = msg("The host no longer has the earlier files, and stored nothing. Apply again.")
        raise WakefulError("upload_not_found", message)
    _waiting.pop(upload)[1].cancel()
    return plan
