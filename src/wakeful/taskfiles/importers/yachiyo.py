"""Yachiyo's schedule payloads. `wakeful schedule add --payload` reads them through here too."""

from datetime import UTC, datetime
from functools import partial
from typing import Any

from pydantic import ConfigDict

from wakeful.errors import WakefulError
from wakeful.taskfiles.importers.cron_dialects import read_cron
from wakeful.taskfiles.importers.job import Job, Place
from wakeful.taskfiles.importers.json_jobs import CamelShape, load, read_each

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
_HOW = "Give a payload of `yachiyo schedule add`, or a list of them."
_TOOLS = {
    "read": ("read_file",),
    "write": ("write_file",),
    "edit": ("edit_file",),
    "applyPatch": ("edit_file",),
    "skillsRead": ("read_file",),
    "glob": ("list_files",),
    "grep": ("search_files",),
    "bash": ("shell",),
    "webRead": ("fetch",),
    "webSearch": ("web_search",),
}


class ModelOverride(CamelShape):
    provider_name: str
    model: str


class Payload(CamelShape):
    model_config = ConfigDict(strict=True, coerce_numbers_to_str=False)

    ignored = "id|createdAt|updatedAt|bundled"

    name: str | None = None
    prompt: str | None = None
    cron_expression: str | None = None
    run_at: str | int | None = None
    workspace_path: str | None = None
    model_override: ModelOverride | None = None
    enabled_tools: list[str] | None = None
    enabled: bool | None = None


def read(text: str, place: Place) -> list[Job]:
    return read_each(load(text, "yachiyo", _HOW), partial(_read_job, place))


def _read_job(place: Place, job: Job, payload: dict[str, Any]) -> None:
    if payload.get("bundled") is True:
        raise WakefulError("job_built_in", "It is Yachiyo's own housekeeping.")
    read_payload(job, payload, is_whole=True)
    job.choices.pop("name", None)
    job.choices["tz"] = place.zone
    if (folder := job.choices.get("workspace", "")).partition("/")[0] == "~":
        job.choices["workspace"] = place.home + folder[1:]


def read_payload(job: Job, payload: dict[str, Any], *, is_whole: bool) -> None:
    """`is_whole` is false for an update, whose null values the caller handles."""
    theirs = Payload.read(job, payload)
    timed = [it for it in (theirs.cron_expression, theirs.run_at) if it is not None]
    if len(timed) > 1 or (is_whole and not timed):
        raise WakefulError("schedule_conflict", "Give exactly one of cronExpression and runAt.")
    job.paused = theirs.enabled is False
    model = theirs.model_override
    choices = {
        "name": theirs.name,
        "prompt": theirs.prompt,
        "at": _moment(theirs.run_at) if isinstance(theirs.run_at, int) else theirs.run_at,
        "workspace": theirs.workspace_path,
        "model": model and f"{model.provider_name}:{model.model}",
    }
    job.choices |= {key: it for key, it in choices.items() if it is not None}
    if theirs.cron_expression is not None:
        read_cron(job, theirs.cron_expression, "cron-parser")
    if theirs.enabled_tools is not None:
        job.allow_tools(theirs.enabled_tools, _TOOLS)


def _moment(milliseconds: int) -> str:
    if not 0 < milliseconds < 10**13:
        raise WakefulError("job_invalid", "Correct its runAt: it is no time.")
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat()
