"""What decides whether a slot wakes a model, and the reply in which a detector says so."""

import json
import re
import unicodedata
from datetime import datetime
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, Field, ValidationError, model_validator
from pydantic_core import from_json

from wakeful.domain.types import VARIABLE_NAME, Instant, Model, say_if_too_many
from wakeful.errors import WakefulError

PROTOCOL_VERSION = 1
LARGEST_TRIGGER = 256 * 1024
LARGEST_CHECKPOINT = 64 * 1024
LARGEST_TEXT = 32 * 1024
LARGEST_HANDOFF = 128 * 1024
LONGEST_SUMMARY = 2000
DEEPEST = 64
SECRET_REFERENCE = re.compile(rf"\$\{{({VARIABLE_NAME.pattern})\}}")

CheckCause = Literal["scheduled", "check-now", "test"]
Decision = Literal["quiet", "activate"]
_M = TypeVar("_M", bound=Model)


class CheckFailed(WakefulError):
    """A check that says nothing about the world. A `passing` one is expected to mend itself."""

    def __init__(
        self,
        code: str,
        message: str,
        *,
        exit_code: int | None = None,
        signal: str | None = None,
        timed_out: bool = False,
        stderr_tail: str = "",
        passing: bool = False,
    ) -> None:
        told = {"exitCode": exit_code, "signal": signal, "timedOut": timed_out}
        super().__init__(code, message, {**told, "stderrTail": stderr_tail})
        self.exit_code = exit_code
        self.signal = signal
        self.timed_out = timed_out
        self.stderr_tail = stderr_tail
        self.passing = passing


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("a NUL character cannot be passed to a program")
    return text


def _program(name: str) -> str:
    if not name.strip() or ("/" in name and not name.startswith("/")):
        raise ValueError(f"{name!r} is neither a name to find on PATH nor an absolute path")
    return name


def _folder(path: str) -> str:
    if not path.startswith("/") or path != path.strip():
        raise ValueError(f"{path!r} must be an absolute path with no space around it")
    return path


_Word = Annotated[str, AfterValidator(_without_nul)]


class Command(Model):
    executable: Annotated[_Word, AfterValidator(_program)]
    args: list[_Word] = []
    cwd: Annotated[_Word, AfterValidator(_folder)] | None = None


class CommandDetector(Model):
    type: Literal["command"]
    command: Command
    timeout_ms: int = Field(default=30_000, ge=1000, le=300_000)


class AlwaysDetector(Model):
    type: Literal["always"]


class Source(Model):
    type: Literal["time"]


class Trigger(Model):
    """A trigger file."""

    source: Source
    detector: CommandDetector | AlwaysDetector = Field(discriminator="type")

    @property
    def is_always(self) -> bool:
        return self.detector.type == "always"


class Watch(Model):
    """A check with no script to write: url, feed, file, git, command, or a package's own kind."""

    kind: str
    target: str
    select: str | None = None
    headers: list[str] = []

    @property
    def secret_names(self) -> list[str]:
        """The secrets that the headers name, each as ${NAME}."""
        return sorted({name for line in self.headers for name in SECRET_REFERENCE.findall(line)})


class Checkpoint(Model):
    revision: int = 0
    value: dict[str, Any] | None = None
    updated_at: Instant | None = None


class Reason(Model):
    code: str
    message: str


class Event(Model):
    id: str
    kind: str
    occurred_at: str
    """As the detector wrote it, offset and all."""


class Handoff(Model):
    summary: str
    text: str | None = None
    data: dict[str, Any] | None = None


class Verdict(Model):
    decision: Decision
    reason: Reason
    event: Event | None = None
    handoff: Handoff | None = None
    next_checkpoint: dict[str, Any] | None = None
    moves_checkpoint: bool = False
    """Tells a `next_checkpoint` of None that clears the value from one that was left out."""


class _Control(Model):
    decision: Decision
    reason: Reason
    event: Event | None = None
    next_checkpoint: dict[str, Any] | None = None


class _Reply(Model):
    protocol_version: int
    control: _Control
    handoff: Handoff | None = None

    @model_validator(mode="before")
    @classmethod
    def _version_comes_first(cls, reply: Any) -> Any:
        """Another version may have other keys, and a complaint about those would mislead."""
        version = reply.get("protocolVersion") if isinstance(reply, dict) else None
        if type(version) is int and version != PROTOCOL_VERSION:
            raise _bad_reply(
                "protocol_version_mismatch", f"protocolVersion must be 1, not {version}"
            )
        return reply


def parse_trigger(text: str) -> Trigger:
    try:
        if len(text.encode()) > LARGEST_TRIGGER:
            raise ValueError("it is over the limit of 256 KiB")
        return _exactly(Trigger, json_object(text.removeprefix("\ufeff")))
    except ValueError as error:
        raise WakefulError("trigger_invalid", f"Correct the trigger file: {error}.") from None


def parse_checkpoint(given: object) -> dict[str, Any] | None:
    """A checkpoint's value, or the text of a file that holds one."""
    text = given if isinstance(given, str) else json.dumps(given)
    try:
        value = None if text.strip() == "null" else json_object(text)
        if json_size(value) > LARGEST_CHECKPOINT:
            raise ValueError("it is over the limit of 64 KiB")
    except ValueError as error:
        raise WakefulError("checkpoint_invalid", f"Correct the checkpoint: {error}.") from None
    return value


def parse_reply(stdout: bytes) -> Verdict:
    """Raises CheckFailed for anything but one valid reply."""
    try:
        reply = _exactly(_Reply, json_object(stdout.decode()))
    except UnicodeDecodeError as error:
        raise _bad_reply("stdout_invalid_utf8", f"byte {error.start} is not UTF-8") from None
    except CheckFailed:
        raise
    except ValueError as error:
        hint = "Print one JSON object to stdout, and anything else to stderr"
        raise _bad_reply("protocol_invalid_json", f"{error}. {hint}") from None
    verdict = Verdict(
        **dict(reply.control),
        handoff=reply.handoff,
        moves_checkpoint="next_checkpoint" in reply.control.model_fields_set,
    )
    _enforce_rules(verdict)
    return verdict


def json_size(value: object) -> int:
    """Bytes as compact UTF-8 JSON, the measure of every limit on an object."""
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode())


def json_object(text: str) -> Any:
    try:
        value = from_json(text, allow_inf_nan=False)
        json.dumps(value, allow_nan=False)  # 1e999 is read as infinity, which cannot be stored.
    except ValueError as error:
        raise ValueError(f"it is not JSON ({error})") from None
    if not isinstance(value, dict):
        raise ValueError("it is not a JSON object")
    level: list[Any] = [value]
    for _ in range(DEEPEST):
        nested = (it.values() if isinstance(it, dict) else it for it in level)
        level = [it for inner in nested for it in inner if isinstance(it, dict | list)]
    if level:  # It could be read now, but not once it is stored inside something else.
        raise ValueError(f"it is nested over {DEEPEST} levels deep")
    return value


def _exactly(model: type[_M], value: object) -> _M:
    """No coercion and no snake_case: other hosts of the protocol would refuse them."""
    try:
        return model.model_validate(value, strict=True, by_name=False)
    except ValidationError as error:
        if too_many := say_if_too_many(error):
            raise ValueError(too_many) from None
        faults = []
        for fault in error.errors()[:3]:
            cause = fault.get("ctx", {}).get("error")
            if isinstance(cause, CheckFailed):
                raise cause from None
            path = list(fault["loc"])
            if path[:1] == ["detector"]:
                del path[1:2]  # The union's tag, which is no key of the file.
            why = _PLAINLY.get(fault["type"]) or cause or fault["msg"]
            faults.append(f"{'.'.join(map(str, path))[:200]}: {why}")
        raise ValueError("; ".join(faults)) from None


_PLAINLY = {
    "extra_forbidden": "unknown key",
    "missing": "missing",
    "model_type": "must be an object",
    "union_tag_invalid": 'type must be "command" or "always"',
    "union_tag_not_found": 'type must be "command" or "always"',
}


def _enforce_rules(verdict: Verdict) -> None:
    reason, event, handoff = verdict.reason, verdict.event, verdict.handoff
    if not re.fullmatch(r"[a-z0-9._-]{1,64}", reason.code):
        raise _bad_reply("reason_code_invalid", "reason.code takes 1 to 64 of a-z 0-9 . _ -")
    if not 1 <= len(reason.message) <= LONGEST_SUMMARY:
        raise _bad_reply("reason_message_invalid", "reason.message takes 1 to 2000 characters")
    if json_size(verdict.next_checkpoint) > LARGEST_CHECKPOINT:
        raise _bad_reply("checkpoint_too_large", "nextCheckpoint must fit in 64 KiB")
    if verdict.decision == "quiet":
        if event or handoff:
            raise _bad_reply("quiet_payload_invalid", "quiet takes neither event nor handoff")
        return
    if event is None:
        raise _bad_reply("activate_event_missing", "activate needs control.event")
    if handoff is None:
        raise _bad_reply("activate_handoff_missing", "activate needs a handoff")
    _enforce_event(event)
    _enforce_handoff(handoff)


def _enforce_event(event: Event) -> None:
    if not 1 <= len(event.id) <= 256 or {"Cc", "Cf"} & set(map(unicodedata.category, event.id)):
        raise _bad_reply(
            "event_id_invalid", "event.id takes 1 to 256 characters, none a control or format one"
        )
    if not re.fullmatch(r"[a-zA-Z0-9._-]{1,128}", event.kind):
        raise _bad_reply("event_kind_invalid", "event.kind takes 1 to 128 of a-z A-Z 0-9 . _ -")
    if not _is_time(event.occurred_at):
        raise _bad_reply(
            "event_time_invalid",
            "event.occurredAt must be a real time with seconds and a zone, as 2027-03-01T07:58:10Z",
        )


def _is_time(text: str) -> bool:
    shape = r"\d{4}-\d\d-\d\dT([01]\d|2[0-3]):\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:[0-5]\d)"
    try:
        return bool(re.fullmatch(shape, text, re.ASCII) and datetime.fromisoformat(text))
    except ValueError:
        return False


def _enforce_handoff(handoff: Handoff) -> None:
    if not 1 <= len(handoff.summary) <= LONGEST_SUMMARY:
        raise _bad_reply("handoff_summary_invalid", "handoff.summary takes 1 to 2000 characters")
    if len((handoff.text or "").encode()) > LARGEST_TEXT:
        raise _bad_reply("handoff_text_too_large", "handoff.text must fit in 32 KiB")
    if json_size({key: value for key, value in handoff if value is not None}) > LARGEST_HANDOFF:
        raise _bad_reply("handoff_too_large", "the handoff, with its data, must fit in 128 KiB")


def _bad_reply(code: str, why: str) -> CheckFailed:
    return CheckFailed(f"detector_{code}", f"Correct the detector's reply: {why}.")
