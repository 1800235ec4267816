"""`wakeful import`. The file is read here, as the host may be elsewhere, and sent in batches."""

import json
import os
from collections.abc import Iterator
from importlib import import_module

from wakeful.cli.commands import Invocation
from wakeful.cli.inputs import read_text
from wakeful.cli.terminal import Data, clearing_progress, show_progress
from wakeful.domain.times import canonical_zone
from wakeful.errors import WakefulError
from wakeful.taskfiles.importers.job import Job, Place

LARGEST_FILE = 128 * 1024 * 1024
_NOT_SENT = ("refusal", "recipients")
_BATCH_JOBS, _BATCH_BYTES = 500, 1024 * 1024


@clearing_progress()
def import_file(call: Invocation) -> Data:
    fields = call.fields
    place = _place(fields)
    jobs = _read(fields["source"], fields["jobs"], place)
    named = fields.get("scheduler", "").strip().lower() or None
    read_from = f"{place.path} on {fields['origin']['machine']}" if place.path else named
    items, skipped, done = [], [], 0
    try:
        for batch in _batches(jobs, read_from):
            show_progress(f"Importing: {done:,} of {len(jobs):,} jobs")
            reply = call.request(jobs=batch)
            items += reply["items"]
            skipped += reply["skipped"]
            done += len(batch)
    except WakefulError as error:
        if items and not fields.get("dryRun"):
            error.message += f" {len(items):,} tasks were imported first. Repeat it for the rest."
        raise
    skipped += [_skipped(job, job.refusal) for job in jobs if job.refusal]
    order = {job.where: place for place, job in enumerate(jobs)}
    skipped.sort(key=lambda it: order[it["where"]])
    return reply | {"items": items, "skipped": skipped}


def _place(fields: Data) -> Place:
    file = os.path.expanduser(fields["jobs"])
    return Place(
        # `<(ssh server crontab -l)` names a pipe, which says no more than - does.
        path=os.path.abspath(file) if file != "-" and os.path.isfile(file) else None,
        home=os.path.expanduser("~"),
        zone=canonical_zone(fields.get("tz", fields["origin"]["zone"] or "UTC")),
        workspace=fields.get("workspace"),
        system=fields["source"].startswith("system-"),
    )


def _read(source: str, file: str, place: Place) -> list[Job]:
    reader = import_module(f"wakeful.taskfiles.importers.{source.removeprefix('system-')}")
    advice = "Split it, and import each part."
    jobs: list[Job] = reader.read(read_text(file, "import", LARGEST_FILE, advice), place)
    return jobs


def _batches(jobs: list[Job], read_from: str | None) -> Iterator[list[Data]]:
    """Yields at least one batch, so that the host is asked even about an empty file."""
    batch: list[Data] = []
    room = _BATCH_BYTES
    for job in (it for it in jobs if it.refusal is None):
        fields = {name: it for name, it in vars(job).items() if it and name not in _NOT_SENT}
        fields["read_from"] = read_from
        # JavaScript cuts text in the middle of an emoji, and UTF-8 cannot hold the half.
        text = json.dumps(fields, ensure_ascii=False).encode(errors="replace")
        if len(text) > _BATCH_BYTES:
            job.refusal = WakefulError("job_invalid", "It is over 1 MiB. Shorten it.")
            continue
        if len(text) > room or len(batch) == _BATCH_JOBS:
            yield batch
            batch, room = [], _BATCH_BYTES
        batch.append(json.loads(text))
        room -= len(text)
    yield batch


def _skipped(job: Job, refusal: WakefulError) -> Data:
    said = {"where": job.where, "name": job.name, "code": refusal.code, "reason": refusal.message}
    return {key: it.encode(errors="replace").decode() for key, it in said.items()} | {
        "taskId": None
    }
