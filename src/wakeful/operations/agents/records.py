"""Records: a note or a recording, saved now and acted on later."""

import asyncio
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, BinaryIO, ClassVar

from pydantic import Field, PlainValidator
from pydantic.json_schema import SkipJsonSchema

from wakeful.agents.audio import AudioFiles
from wakeful.domain.choices import Origin, TaskChoices
from wakeful.domain.cleaning import clean_tag
from wakeful.domain.types import FilePath, Model, Problem, Short, argument, new_id, option, switch
from wakeful.errors import WakefulError, msg
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.tables.memories import Record
from wakeful.ledger.transaction import Reader, Transaction
from wakeful.operations.callers.origin import local_path
from wakeful.operations.declare import Call, Listing, Paged, Repeatable, operation
from wakeful.operations.tasks.authoring import BAD_CHOICES, Authoring, TaskOfRecord
from wakeful.operations.tasks.receipt import TaskReply
from wakeful.runtimes.registry import Runtimes

LONGEST_NOTE = 256 * 1024
_LONGEST_NAME = 60
# Chinese puts no space before a tag. C#, a URL's fragment and issue #12 are not tags.
_TAG = re.compile(r"(?<![A-Za-z0-9_/&#])[#\uff03](?!\d+\b)(\w[\w/-]{0,99})")
_NO_MODEL = Problem(
    code="transcription_not_configured",
    message=msg(
        "No transcription model is configured. Set one in config.toml, and then run `wakeful "
        "record transcribe ID`."
    ),
)


@dataclass(frozen=True)
class Upload:
    """A recording that a browser sent. JSON cannot carry one, so no schema offers it."""

    name: str
    file: BinaryIO


def _uploaded(value: object) -> Upload:
    if not isinstance(value, Upload):
        raise ValueError("only the Task Center uploads; name a file with audio")
    return value


class CreateRecord(Repeatable):
    text: str | None = argument(
        "The note. Each #word in it is a tag.", "TEXT", default=None, max_length=LONGEST_NOTE
    )
    body: str | None = option(
        "The note, from a file; - is stdin.",
        "FILE",
        flag="body-file",
        style="file",
        max_length=LONGEST_NOTE,
    )
    audio: FilePath | None = option("A recording, to copy into the home.", "FILE", style="path")
    tags: list[Short] | None = option("One more tag.", "TAG", flag="tag", max_length=50)
    no_transcribe: bool = switch("Only save the recording.")
    upload: SkipJsonSchema[Annotated[Upload | None, PlainValidator(_uploaded)]] = Field(
        None, exclude=True
    )
    origin: Origin | None = None


class NamedRecord(Model):
    fails: ClassVar[tuple[str, ...]] = ("record_not_found",)
    id: Short = argument("The record's id.", "ID")


class ListRecords(Paged):
    query: str | None = option("Only those with all of these words.", "WORDS")
    tag: Short | None = option("Only those with this tag.", "TAG")


class RecordToTask(Repeatable, TaskChoices, NamedRecord):
    name: Short | None = option("The task's name (default: the record's first words).", "NAME")


class RecordView(Record):
    transcribing: bool
    """Whether this host is transcribing it now."""


class RecordReply(Model):
    record: RecordView


class RecordList(Listing):
    items: list[RecordView]


class Recordings:
    """Transcribes the audio of records, and knows which are being transcribed."""

    def __init__(self, files: AudioFiles, ledger: Ledger, runtimes: Runtimes) -> None:
        self.files, self._ledger, self._runtimes = files, ledger, runtimes
        self._under_way: Counter[str] = Counter()

    async def transcribe(self, record: Record) -> Record:
        """Store the transcript, or why there is none."""
        transcript = None
        self._under_way[record.id] += 1
        try:
            if record.audio:
                path = Path(self.files.path(record.audio))
                transcript = await self._runtimes.builtin.transcribe(path)
            problem = _NO_MODEL if transcript is None else None
        except WakefulError as error:
            problem = Problem.of(error)
        finally:
            self._under_way -= Counter([record.id])

        def write(tx: Transaction) -> Record:
            latest = find_record(tx, record.id)
            latest.transcription_error = problem
            if transcript is not None:
                latest.transcript = transcript.strip()
            tx.records.save(latest)
            tx.touched.add(latest.id)  # A failure is no change, but is news to an open page.
            return latest

        return await self._ledger.write(write)

    def view(self, record: Record) -> RecordView:
        """It has the audio's whole path, which is not stored because a home can move."""
        audio = record.audio and self.files.path(record.audio)
        return RecordView.of(record, audio=audio, transcribing=record.id in self._under_way)

    def reply(self, record: Record) -> RecordReply:
        return RecordReply(record=self.view(record))


@operation(
    "record create",
    '"Compare the two storage quotes #office"',
    slow=True,
    fails=(
        *("record_empty", "audio_unreadable", "audio_invalid", "audio_too_large"),
        "caller_not_local",
    ),
)
async def create(call: Call, given: CreateRecord, recordings: Recordings) -> RecordReply:
    """Save a note or a recording. Nothing is run.

    A recording is saved first, and then transcribed if a transcription model is configured.
    """
    if given.text is not None and given.body is not None:
        raise WakefulError("option_conflict", "Give the note as TEXT or by --body-file, not both.")
    text = (given.text or given.body or "").strip()
    if not text and given.audio is None and given.upload is None:
        raise WakefulError("record_empty", "Give a note, --body-file or --audio.")
    tags = sorted({_tag(tag) for tag in (*_TAG.findall(text), *(given.tags or ()))})
    record = Record(id=new_id("rec"), text=text, tags=tags, created_at=call.now())
    if sent := given.upload:
        keep = recordings.files.keep_open
        record.audio = await asyncio.to_thread(keep, sent.file, sent.name, record.id)
    elif given.audio is not None:
        path = local_path(call, given.origin, given.audio)
        record.audio = await asyncio.to_thread(recordings.files.keep, path, record.id)
    await call.write(lambda tx: tx.records.add(record))
    if record.audio and not given.no_transcribe:
        record = await recordings.transcribe(record)
    return recordings.reply(record)


@operation("record list", "--tag office --query quotes", reads=True)
def list_records(call: Call, given: ListRecords, tx: Reader, recordings: Recordings) -> RecordList:
    """List or search the records, newest first."""
    tag = None if given.tag is None else _tag(given.tag)
    page = tx.records.page(given.limit, given.cursor, tag=tag, text=given.query)
    return RecordList.of_page(page, recordings.view)


@operation("record get", "rec_7b01c9e4a2f6", reads=True)
def get(call: Call, given: NamedRecord, tx: Reader, recordings: Recordings) -> RecordReply:
    """Show a record, its transcript, and the tasks made from it."""
    return recordings.reply(find_record(tx, given.id))


@operation(
    "record transcribe",
    "rec_7b01c9e4a2f6",
    slow=True,
    fails=("record_has_no_audio", _NO_MODEL.code, "model_error"),
)
async def transcribe(call: Call, given: NamedRecord, recordings: Recordings) -> RecordReply:
    """Transcribe a record's audio again. If that fails, an earlier transcript is kept."""
    record = await call.read(lambda tx: find_record(tx, given.id))
    if record.audio is None:
        raise WakefulError("record_has_no_audio", "{id} is a note, with no audio.", id=record.id)
    reply = recordings.reply(await recordings.transcribe(record))
    if why := reply.record.transcription_error:
        raise WakefulError(why.code, why.message, reply.model_dump(mode="json"))
    return reply


@operation("record to-task", "rec_7b01c9e4a2f6 --in 2h", fails=("record_has_no_text", *BAD_CHOICES))
async def to_task(call: Call, given: RecordToTask, authoring: Authoring) -> TaskReply:
    """Make a task from a record, as `task add` would. Each links to the other.

    The record's words are the prompt and its tags are the task's, unless flags say otherwise.
    """
    record = await call.read(lambda tx: find_record(tx, given.id))
    first_words = " ".join(record.words[: 4 * _LONGEST_NAME].split())[:_LONGEST_NAME].strip()
    choices: dict[str, Any] = {"name": first_words or record.id, "tags": record.tags or None}
    choices |= {name: value for name, value in given if value is not None and name != "id"}
    if not choices.keys() & {"prompt", "script", "message"}:
        if not record.words:
            raise WakefulError(
                "record_has_no_text",
                "There is no transcript. Run `wakeful record transcribe {id}`, or give {--prompt}.",
                id=record.id,
            )
        choices["prompt"] = record.words
    task = TaskOfRecord.model_construct(None, record_id=record.id, **choices)
    return await authoring.create(call, task, "add", enable=True)


@operation("record delete", "rec_7b01c9e4a2f6 --yes", confirm="Delete the record {id}?")
async def delete(call: Call, given: NamedRecord, recordings: Recordings) -> RecordReply:
    """Delete a record and its audio. Tasks that were made from it stay."""

    def write(tx: Transaction) -> Record:
        record = find_record(tx, given.id)
        tx.records.delete(record.id)
        return record

    record = await call.write(write)
    if record.audio:
        await asyncio.to_thread(recordings.files.delete, record.audio)
    return recordings.reply(record)


def find_record(tx: Reader, record_id: str) -> Record:
    if record := tx.records.get(record_id.strip()):
        return record
    raise WakefulError(
        "record_not_found",
        "No record has the id {record_id!r}. See `wakeful record list`.",
        record_id=record_id,
    )


def _tag(text: str) -> str:
    return clean_tag(text.strip().lstrip("#"))
