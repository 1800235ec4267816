"""Yachiyo's schedule payloads. `wakeful schedule add --payload` reads them through here too."""

from datetime import UTC, datetime
from functools import partial
from typing import Any

from wakeful.errors import WakefulError
from wakeful.taskfiles.importers.cron_dialects import read_cron
from wakeful.taskfiles.importers.job import Job, Place
from wakeful.taskfiles.importers.json_jobs import entries_of, load, read_each

CHOICES = {
    "name": "name",
    "prompt": "prompt",
    "cronExpression": "cron",
    "runAt": "at",
    "workspacePath": "workspace",
    "modelOverride": "model",
    "enabledTools": "tools",
}
KEYS = [*CHOICES, "id", "enabled"]
_BOOKKEEPING = ("createdAt", "updatedAt", "bundled")
_HOW = "Give a payload of `yachiyo schedule add`, or a list of them."
_TOOLS = {
    "read": ("read_file",),
    "write": ("write_file",),
    "edit": ("edit_file",),
    "glob": ("list_files",),
    "grep": ("search_files",),
    "bash": ("shell",),
    "webRead": ("fetch",),
    "webSearch": ("web_search",),
}


def read(text: str, place: Place) -> list[Job]:
    entries = entries_of(load(text, _HOW), "yachiyo", _HOW)
    return read_each(entries, partial(_read_job, place))


def _read_job(place: Place, job: Job, payload: dict[str, Any]) -> None:
    read_payload(job, payload, is_whole=True)
    job.choices.pop("name", None)
    job.choices["tz"] = place.zone
    if (folder := job.choices.get("workspace", "")).partition("/")[0] == "~":
        job.choices["workspace"] = place.home + folder[1:]
    unknown = sorted(payload.keys() - {*KEYS, *_BOOKKEEPING})
    job.losses += [f"Its key {key[:50]!r} is unknown, and is dropped." for key in unknown]


def read_payload(job: Job, payload: dict[str, Any], *, is_whole: bool) -> None:
    """An update's payload is not whole. Its nulls are left to the caller."""
    given = {key: it for key, it in payload.items() if key in KEYS and it is not None}
    timed = given.keys() & {"cronExpression", "runAt"}
    if len(timed) > 1 or (is_whole and not timed):
        raise WakefulError("schedule_conflict", "Give exactly one of cronExpression and runAt.")
    for key, value in given.items():
        match key, value:
            case "id", _:
                pass
            case "enabled", bool(enabled):
                job.paused = not enabled
            case "cronExpression", str(expression):
                read_cron(job, expression, "cron-parser")
            case "modelOverride", {"providerName": str(provider), "model": str(model)}:
                job.choices["model"] = f"{provider}:{model}"
            case "enabledTools", list(tools):
                job.allow_tools(map(str, tools), _TOOLS)
            case "runAt", int(milliseconds) if 0 < milliseconds < 10**13:
                job.choices["at"] = datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat()
            case "name" | "prompt" | "runAt" | "workspacePath", str(text):
                job.choices[CHOICES[key]] = text
            case _:
                raise WakefulError("job_invalid", f"The payload's {key} has the wrong type.")
