"""Records: notes and recordings, saved now and acted on later."""

import asyncio
import os
from contextlib import suppress

from starlette.background import BackgroundTask
from starlette.datastructures import UploadFile
from starlette.responses import FileResponse, Response

from wakeful.agents.audio import LARGEST_AUDIO
from wakeful.errors import WakefulError
from wakeful.operations.agents.records import Upload
from wakeful.web.page import LARGEST_FORM, PageRequest, View, _, done, page


@page("/records", needs="record list")
async def records(request: PageRequest) -> View:
    query, tag = request.param("query"), request.param("tag")
    found = await request.perform(
        "record list", query=query, tag=tag, limit=20, cursor=request.cursor
    )
    return View("records/records.html", records=found, query=query, tag=tag, largest=LARGEST_AUDIO)


@page("/records", method="POST", needs="record create", largest=LARGEST_AUDIO + LARGEST_FORM)
async def save(request: PageRequest) -> Response:
    """A recording is listed as soon as it is safe, and transcribed after the answer has gone."""
    sent, text, upload = request.form.get("audio"), request.text("text").strip(), None
    if isinstance(sent, UploadFile) and sent.filename:
        upload = Upload(sent.filename, sent.file)
    if not (text or upload):
        raise WakefulError("record_empty", "Write a note, or add a recording.", field="text")
    made = await request.perform("record create", text=text, upload=upload, no_transcribe=True)
    response = done(_("Saved"))
    if upload:
        response.background = BackgroundTask(_transcribe, request, made.record.id)
    return response


async def _transcribe(request: PageRequest, record_id: str) -> None:
    with suppress(WakefulError):  # The record keeps the reason, and the page shows it.
        await request.perform("record transcribe", id=record_id)


@page("/records/{id}", needs="record get")
async def record(request: PageRequest) -> View:
    found = await request.perform("record get", id=request.id)
    return View("records/record.html", record=found.record)


@page("/records/{id}/audio", needs="record get")
async def audio(request: PageRequest) -> Response:
    path = (await request.perform("record get", id=request.id)).record.audio
    if not (path and await asyncio.to_thread(os.path.isfile, path)):
        raise WakefulError("audio_not_found", "This host has no recording for that record.")
    return FileResponse(path)
