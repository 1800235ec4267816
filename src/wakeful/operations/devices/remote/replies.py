"""A device's reply is untrusted: it must fit the operation, and can name only that device's own."""

import re
from typing import Any, TypeVar

from wakeful.devices.dial import unreadable
from wakeful.devices.roster import Device
from wakeful.devices.wire import Data
from wakeful.domain.run import LIVE, RunStatus
from wakeful.domain.types import Model
from wakeful.operations.devices.paired import REMOTE_ID

M = TypeVar("M", bound=Model)

MOST_VALUES = 50_000
"""The longest page of any operation has about a third as many."""
_IDS = ("agentId", "selector", "sessionId", "runId", "id")
_TIME = re.compile(r"(19[7-9]|2[01]\d)\d-[\d:.T-]+Z")
_SHAPES = {"code": re.compile(r"[a-z_]{1,60}"), "nextCursor": re.compile(r"[0-9]{1,18}")}
_NONE_OF_OURS: Data = {"taskId": None, "taskName": None, "retryOf": None, "deliveries": []}


def adopt(device: Device, kind: type[M], data: Data, *, changes: bool = False) -> M:
    """The reply as this host's callers see it."""
    budget = iter(range(MOST_VALUES))
    overruled = _NONE_OF_OURS | {"isLocal": False, "isOpen": True, "deviceName": device.name}

    def walk(key: str, value: Any) -> Any:
        if next(budget, None) is None:
            raise ValueError("too many values")
        if isinstance(value, list):
            return [walk(key, it) for it in value]
        if isinstance(value, dict) and key != "digests":  # Whose keys are a skill's or a file's.
            return {name: walk(name, it) for name, it in value.items()} | overruled
        return _checked(device, key, value)

    try:
        # By alias only, or `session_id` would get past the checks on `sessionId`.
        reply = kind.model_validate(walk("", data), extra="ignore", by_alias=True, by_name=False)
    except ValueError:
        raise unreadable(device.name, changes=changes) from None
    run = getattr(reply, "run", None)
    if run and run.status not in (*LIVE, RunStatus.COMPLETED) and run.error is None:
        raise unreadable(device.name, changes=changes)
    return reply


def _checked(device: Device, key: str, value: Any) -> Any:
    if key in _IDS and isinstance(value, str):
        shape, value = REMOTE_ID, f"{value}@{device.id}"
    elif key in ("at", "through", "coversFrom") or key.endswith("At"):
        shape = _TIME
    elif key in _SHAPES:
        shape = _SHAPES[key]
    else:
        return value
    if value is not None and not shape.fullmatch(str(value)):
        raise ValueError(key)
    return value
