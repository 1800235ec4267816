"""What the job files in JSON have in common."""

import json
from collections import Counter
from collections.abc import Callable
from typing import Any

from wakeful.errors import WakefulError
from wakeful.taskfiles.importers.job import Job, fingerprint, require_few

_LONGEST_ID = 100
_TELLTALES = {
    "payload": "openclaw",
    "schedule": "hermes",
    **dict.fromkeys(("cronExpression", "runAt"), "yachiyo"),
}


def load(text: str, how_to_get_one: str) -> Any:
    try:
        return json.loads(text, object_hook=_without_nulls)
    except (ValueError, RecursionError) as error:
        message = f"The file is not JSON: {error}. {how_to_get_one}"
        raise WakefulError("import_invalid", message) from None


def entries_of(document: Any, source: str, how_to_get_one: str) -> list[Any]:
    """The list in the document, or a bare list, or a job on its own."""
    entries = document
    if isinstance(document, dict):
        is_job = not {"schedule", "prompt"}.isdisjoint(document)
        entries = document.get("jobs", document.get("schedules", [document] if is_job else None))
    if not isinstance(entries, list):
        raise WakefulError("import_invalid", f"The file has no list of jobs. {how_to_get_one}")
    require_few(len(entries))
    writers = {_writer_of(it) for it in entries if isinstance(it, dict)} - {None}
    if writers and source not in writers:
        message = f"These are not {source}'s jobs. Use `wakeful import {writers.pop()}`."
        raise WakefulError("import_invalid", message)
    return entries


def _writer_of(entry: dict[str, Any]) -> str | None:
    return next((source for key, source in _TELLTALES.items() if key in entry), None)


def read_each(entries: list[Any], read: Callable[[Job, dict[str, Any]], None]) -> list[Job]:
    jobs, seen = [], Counter[str]()
    for number, entry in enumerate(entries, 1):
        fields = entry if isinstance(entry, dict) else {}
        id = str(fields.get("id", "")).strip()
        if 0 < len(id) <= _LONGEST_ID and id.isprintable():
            job = Job(id, f"job {id}")
        else:
            essence = (fields.get(it) for it in ("name", "prompt", "schedule", "payload"))
            timing = (fields.get(it) for it in ("cronExpression", "runAt"))
            job = Job(fingerprint(id, *essence, *timing), f"job {number}")
        job.call(fields.get("name"), fields.get("prompt"))
        seen[job.key] += 1
        with job.or_skipped():
            if not isinstance(entry, dict):
                raise WakefulError("job_invalid", "It is not a JSON object.")
            if seen[job.key] > 1:
                message = "An earlier job in the file is the same. Give this one an id of its own."
                raise WakefulError("job_repeated", message)
            read(job, entry)
        jobs.append(job)
    return jobs


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}
