"""Reading a JSON file of jobs, checking each against a model, and finding its unknown keys."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from wakeful.domain.tools import without_nulls
from wakeful.errors import WakefulError
from wakeful.taskfiles.importers.job import Job, json_digest, name_channels, require_few

_LONGEST_ID = 100
_KEYS_BY_SCHEDULER = (
    ("openclaw", {"payload"}),
    ("openclaw", {"schedule", "message"}),
    ("openclaw", {"schedule", "text"}),
    ("hermes", {"schedule", "prompt"}),
    ("hermes", {"schedule", "script"}),
    ("yachiyo", {"cronExpression"}),
    ("yachiyo", {"runAt"}),
)
_PLAINLY = {
    "missing": "it is missing",
    "union_tag_not_found": "it has no kind",
    **dict.fromkeys(("model_type", "model_attributes_type", "dict_type"), "it must be an object"),
}


@dataclass(frozen=True)
class JobFile:
    entries: list[Any]
    beside: dict[str, Any]
    """The file's keys beside its list of jobs."""


def load(text: str, source: str, hint: str) -> JobFile:
    """Parse a document with a list of jobs, a bare list, or a single job."""
    try:
        # Not strict, since Hermes too reads a line break that was typed into a prompt.
        document = json.loads(text, object_hook=without_nulls, strict=False)
    except (ValueError, RecursionError) as error:
        raise WakefulError(
            "import_invalid", "The file is not JSON: {error}. {hint}", error=error, hint=hint
        ) from None
    entries, beside = document, {}
    if isinstance(document, dict):
        if key := next((it for it in ("jobs", "schedules") if it in document), None):
            entries, beside = document.pop(key), document
        elif not {"schedule", "prompt"}.isdisjoint(document):
            entries = [document]
    if not isinstance(entries, list):
        raise WakefulError("import_invalid", "The file has no list of jobs. {hint}", hint=hint)
    require_few(len(entries))
    objects = [it for it in entries if isinstance(it, dict)]
    writers = [
        name for name, keys in _KEYS_BY_SCHEDULER if any(keys <= it.keys() for it in objects)
    ]
    if writers and source not in writers:
        raise WakefulError(
            "import_invalid",
            "These are not {source}'s jobs. Use `wakeful import {writers}`.",
            source=source,
            writers=writers[0],
        )
    return JobFile(entries, beside)


def read_each(
    file: JobFile, read: Callable[[Job, dict[str, Any]], None], ignored: str = r"(?!)"
) -> list[Job]:
    """Read each job. An unknown key beside the list may affect all, so it is a loss for each."""
    jobs, seen = [], Counter[str]()
    unknown = [key for key in file.beside if not re.fullmatch(ignored, key)]
    for number, entry in enumerate(file.entries, 1):
        fields = entry if isinstance(entry, dict) else {}
        id = str(fields.get("id", fields.get("jobId", ""))).strip()
        if 0 < len(id) <= _LONGEST_ID and id.isprintable():
            job = Job(id, f"job {id}")
        else:
            essence = (fields.get(it) for it in ("name", "prompt", "schedule", "payload"))
            timing = (fields.get(it) for it in ("cronExpression", "runAt"))
            words = (fields[it] for it in ("message", "text") if it in fields)
            job = Job(json_digest(id, *essence, *timing, *words), f"job {number}")
        job.set_name(fields.get("name"), fields.get("displayName"), fields.get("prompt"))
        seen[job.key] += 1
        with job.or_skipped():
            if not isinstance(entry, dict):
                raise WakefulError("job_invalid", "It is not a JSON object.")
            if seen[job.key] > 1:
                why = "An earlier job in the file is the same. Give this one an id of its own."
                raise WakefulError("job_repeated", why)
            read(job, entry)
            job.lose_keys(unknown, "The file's")
        jobs.append(job)
    return name_channels(jobs)


class Shape(BaseModel):
    """A JSON object of a job. A key that is neither a field nor `ignored` is a loss."""

    model_config = ConfigDict(defer_build=True, coerce_numbers_to_str=True, extra="allow")

    ignored: ClassVar[str] = r"(?!)"
    """A pattern for the keys that are known to change nothing: labels and run state."""

    @classmethod
    def read(cls, job: Job, entry: dict[str, Any]) -> Self:
        try:
            shape = cls.model_validate(entry)
        except ValidationError as error:
            fault = error.errors(include_input=False)[0]
        else:
            job.lose_keys(list(shape.unknown_keys()))
            return shape
        where = ".".join(map(str, fault["loc"]))[:100]
        why = _PLAINLY.get(fault["type"], fault["msg"][:200])
        raise WakefulError("job_invalid", "Correct its {where}: {why}.", where=where, why=why)

    def unknown_keys(self) -> Iterator[str]:
        """Each as a dotted path, from this object and from all within it."""
        yield from (key for key in self.model_extra or () if not re.fullmatch(self.ignored, key))
        for name, field in type(self).model_fields.items():
            value = getattr(self, name)
            for inner in value if isinstance(value, list) else [value]:
                if isinstance(inner, Shape):
                    yield from (f"{field.alias or name}.{key}" for key in inner.unknown_keys())


class CamelShape(Shape):
    model_config = ConfigDict(alias_generator=to_camel, val_temporal_unit="milliseconds")
