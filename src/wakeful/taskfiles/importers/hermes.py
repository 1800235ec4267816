"""Hermes Agent's cron/jobs.json, with the config.yaml and the scripts that go with it."""

import os
import re
import shlex
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

import yaml
from pydantic import BeforeValidator, Field

from wakeful.domain.times import canonical_zone, parse_time
from wakeful.errors import WakefulError
from wakeful.taskfiles.importers.cron_dialects import read_cron
from wakeful.taskfiles.importers.job import Job, Place, Recipient, shell_line
from wakeful.taskfiles.importers.json_jobs import Shape, load, read_each

_HOW = "Give Hermes's ~/.hermes/cron/jobs.json."
_LONGEST_CHECK_MS = 300_000
_SCRIPT_TIMEOUT = "1h"
_STATES = ("", "scheduled", "paused", "completed", "error")
_REPEATS = {
    **dict.fromkeys(("forever", "infinite", "inf", "none", ""), 0),
    **dict.fromkeys(("once", "one", "1x"), 1),
}
_PROVIDERS = {"gemini": "google", "openai-api": "openai"}
_WEB = ("web_search", "fetch")
_FILES = ("read_file", "write_file", "edit_file", "list_files", "search_files")
_TOOLSETS = {
    "web": _WEB,
    "search": ("web_search",),
    "file": _FILES,
    "skills": ("read_file",),
    "debugging": ("shell", *_WEB, *_FILES),
    **dict.fromkeys(("terminal", "code_execution"), ("shell",)),
    **dict.fromkeys(("memory", "session_search", "cronjob"), ("wakeful",)),
    **dict.fromkeys(("todo", "clarify", "no_mcp"), ()),  # Nothing that acts on the world.
}

Names = Annotated[list[str], BeforeValidator(lambda it: [it] if isinstance(it, str) else it)]
_DURATION = re.compile(r"(every |in )?(\d{0,9}) ?(m|mins?|minutes?|h|hrs?|hours?|d|days?)")
_MINUTES = {"m": 1, "h": 60, "d": 1440}
_CRON = re.compile(r"@\w+|[\d*][\d*,/-]* [\d*][\d*,/-]*( \S+){3,4}")
_DAYS_AND_TIME = re.compile(r"(?:every )?([a-z, ]+?) (?:at )?(\d.*|noon|midday|midnight)")
_CLOCK_WORDS = {"noon": "12:00", "midday": "12:00", "midnight": "00:00"}
_WEEK = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_DAYS = {
    **{day[:length]: str(n) for n, day in enumerate(_WEEK) for length in (3, 4, 5, None)},
    **dict.fromkeys(("day", "daily", "everyday"), "*"),
    **dict.fromkeys(("weekday", "weekdays"), "1-5"),
    **dict.fromkeys(("weekend", "weekends"), "0,6"),
}
_LONGEST_SCHEDULE = 200


def _times(given: object) -> object:
    return _REPEATS.get(given.strip().lower(), given) if isinstance(given, str) else given


class Schedule(Shape):
    ignored = "display"


class Once(Schedule):
    kind: Literal["once"]
    run_at: str


class Interval(Schedule):
    kind: Literal["interval"]
    minutes: int = Field(gt=0)


class Cron(Schedule):
    kind: Literal["cron"]
    expr: str


class Repeat(Shape):
    times: Annotated[int, BeforeValidator(_times)] = 0
    completed: int = 0


class Chat(Shape):
    ignored = (
        "chat_name|chat_type|user_id|user_name|scope_id"
        "|source_ip|peer_ip|forwarded_for|real_ip|user_agent"  # Of a job made over HTTP.
    )

    platform: str = ""
    chat_id: str = ""
    thread_id: str = ""


class HermesJob(Shape):
    ignored = (
        "name|schedule_display|created_at|updated_at|paused_reason|model_snapshot|monitor_state"
        "|last_(run|status|error|delivery|dispatch|fire|failure).*|(fire|run)_claim|pending_slot"
        "|(preflight|drift)_alerted|manual_run_(at|prompt)|quota_hold_(until|cron_expr)"
        "|unreachable_retry|execution_id|latest_execution"
    )

    id: Any = None
    schedule: Once | Interval | Cron = Field(discriminator="kind")
    prompt: str = ""
    repeat: Repeat = Field(default_factory=Repeat)
    enabled: bool = True
    state: str = ""
    paused_at: str = ""
    failure_streak: int | None = None
    """Only the releases after 0.19 write it."""
    next_run_at: datetime | None = None
    script: str = ""
    interpreter: str = ""
    no_agent: bool = False
    monitor_url: str = ""
    monitor_script: str = ""
    profile: str = ""
    skills: Names = []
    skill: Names = []
    workdir: str = ""
    model: str = ""
    provider: str = ""
    provider_snapshot: str = ""
    base_url: str = ""
    reasoning_effort: str | bool = ""
    context_from: Names = []
    enabled_toolsets: Names = []
    deliver: Names = []
    failure_deliver: Names = []
    attach_to_session: bool = False
    origin: Annotated[Chat, BeforeValidator(lambda it: it if isinstance(it, dict) else {})] = Field(
        default_factory=Chat
    )
    """The chat that the job came from. Hermes treats any value but an object as a remark."""


@dataclass(frozen=True)
class Installation:
    home: str
    """The user's home folder."""
    scripts: str
    zone: str
    provider: str


def read(text: str, place: Place) -> list[Job]:
    file = load(text, "hermes", _HOW)
    return read_each(file, partial(_read_job, _installation(place)), ignored="updated_at")


def _installation(place: Place) -> Installation:
    beside = os.path.dirname(place.path or "")
    above = [os.path.dirname(beside)] if os.path.basename(beside) == "cron" else []

    def find(name: str) -> str | None:
        paths = (os.path.join(folder, name) for folder in (*above, beside) if folder)
        return next(filter(os.path.exists, paths), None)

    config = _config(path) if (path := find("config.yaml")) else {}
    model = config.get("model")
    usual = os.path.join(above[0] if above else os.path.join(place.home, ".hermes"), "scripts")
    try:
        zone = canonical_zone(str(config.get("timezone") or "").strip() or place.zone)
    except WakefulError as error:
        raise WakefulError(error.code, "{path}: {why}", path=path, why=error.message) from None
    provider = model.get("provider") if isinstance(model, dict) else None
    return Installation(place.home, find("scripts") or usual, zone, str(provider or ""))


def _config(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            config = yaml.safe_load(file)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        # The error's own text would quote the line, which may hold a key.
        mark = getattr(error, "problem_mark", None)
        where = f"Line {mark.line + 1} of {path}" if mark else path
        raise WakefulError(
            "import_invalid",
            "{where} is not YAML, and the jobs' time zone is in that file. Correct it.",
            where=where,
        ) from None
    return config if isinstance(config, dict) else {}


def _read_job(hermes: Installation, job: Job, entry: dict[str, Any]) -> None:
    theirs = HermesJob.read(job, _as_stored(entry))
    job.set_name(entry.get("name"), theirs.prompt, theirs.script)
    job.paused = not theirs.enabled or theirs.state == "paused" or bool(theirs.paused_at)
    if theirs.state not in _STATES:
        job.losses.append(f"Its state {theirs.state[:50]!r} is not understood, and is dropped.")
    _read_schedule(job, theirs, hermes.zone)
    _read_delivery(job, theirs)
    if theirs.workdir.strip():
        job.choices["workspace"] = theirs.workdir.strip()
    if theirs.profile.strip() not in ("", "default"):
        job.losses.append(
            f"It had the settings, scripts and memory of the profile {theirs.profile[:80]}. "
            "Make one like it, and give it with --profile."
        )
    _read_monitor(job, theirs, hermes)
    gate = _gate(job, theirs, hermes) if theirs.script else None
    if not theirs.no_agent:
        _read_agent(job, theirs, gate)
        _read_model(job, theirs, hermes.provider)
    elif gate:
        line = shell_line(["wakeful", "gate", "--print", *gate])
        job.choices |= {"script": line, "timeout": _SCRIPT_TIMEOUT}
    else:
        raise WakefulError("job_invalid", "It has no_agent but no script. Give it one.")


def _as_stored(entry: dict[str, Any]) -> dict[str, Any]:
    """Convert `schedule` and `repeat`, which a file edited by hand has as typed text."""
    stored = dict(entry)
    if isinstance(schedule := entry.get("schedule"), str):
        stored["schedule"] = _parse_schedule(schedule, entry.get("next_run_at"))
    if isinstance(repeat := entry.get("repeat"), int | str):
        stored["repeat"] = {"times": repeat}
    return stored


def _read_schedule(job: Job, theirs: HermesJob, zone: str) -> None:
    schedule, repeat, coming = theirs.schedule, theirs.repeat, theirs.next_run_at
    if theirs.state == "completed" or 0 < repeat.times <= repeat.completed:
        raise WakefulError("job_finished", "It has had all of its runs.")
    job.choices["tz"] = zone
    if isinstance(schedule, Once):
        job.choices["at"] = schedule.run_at
        return
    if repeat.times > 0:
        job.choices["maxExecutions"] = repeat.times - repeat.completed
    if isinstance(schedule, Interval):
        job.choices["every"] = f"{schedule.minutes}m"
        job.choices["startAt"] = coming and coming.isoformat(timespec="seconds")
        return
    read_cron(job, schedule.expr, "croniter")
    # Hermes writes this time with its zone's offset, which gives away a wrong guess at the zone.
    if coming and coming.utcoffset() not in (None, _offset(coming, zone)):
        job.doubts.append(
            f"Hermes ran it at UTC{coming:%z}, but it is read in {zone}, so its times move. "
            "Give the zone with --tz."
        )


def _offset(moment: datetime, zone: str) -> object:
    return moment.replace(tzinfo=ZoneInfo(zone)).utcoffset()


def _script(job: Job, name: str, folder: str) -> str:
    path = os.path.normpath(os.path.join(folder, os.path.expanduser(name.replace("\0", ""))))
    if not path.startswith(folder + os.sep):
        raise WakefulError(
            "job_invalid",
            "Its script {name} is outside {folder}, so Hermes would not run it. Move it.",
            name=name,
            folder=folder,
        )
    if not os.path.isfile(path):
        job.doubts.append(f"Its script {path} is missing. Put it there.")
    return path


def _python(theirs: HermesJob, hermes: Installation) -> str:
    path = theirs.interpreter.strip()
    return hermes.home + path[1:] if path.startswith("~/") else path


def _gate(job: Job, theirs: HermesJob, hermes: Installation) -> list[str]:
    """The arguments with which `wakeful gate` runs its script."""
    arguments = [_script(job, theirs.script, hermes.scripts)]
    if python := _python(theirs, hermes):
        arguments += ["--python", python]
    # Up to 0.19, a script ran in its own folder even if the job had a workdir.
    if theirs.workdir.strip() and theirs.failure_streak is not None:
        arguments += ["--folder", theirs.workdir.strip()]
    return arguments


def _read_monitor(job: Job, theirs: HermesJob, hermes: Installation) -> None:
    url, name = theirs.monitor_url.strip(), theirs.monitor_script.strip()
    if not (url or name):
        return
    if theirs.no_agent:
        job.losses.append("Its monitor is dropped, since Hermes takes none with no_agent.")
        return
    if name:
        script = _script(job, name, hermes.scripts)
        is_shell = script.lower().endswith((".sh", ".bash"))
        command = shlex.join(["bash" if is_shell else _python(theirs, hermes) or "python3", script])
        folder = theirs.workdir.strip() or os.path.dirname(script)
        job.choices["watchCommand"] = f"cd {shlex.quote(folder)} && {command}"
    else:
        job.choices["watchUrl"] = url
    if name and url:
        job.losses.append("Its monitor_url is dropped. As in Hermes, monitor_script outranks it.")
    job.notes.append(
        "Its monitor is a watch. The first check is quiet, and the agent is given what changed."
    )


def _read_agent(job: Job, theirs: HermesJob, gate: list[str] | None) -> None:
    skills = theirs.skills or theirs.skill
    is_watched = not job.choices.keys().isdisjoint({"watchUrl", "watchCommand"})
    job.choices["skills"] = [it.rpartition("/")[2] for it in skills if it.strip()]
    job.choices["prompt"] = theirs.prompt
    if not theirs.prompt.strip() and (skills or gate or is_watched):
        job.choices["prompt"] = "Follow your skills." if skills else "Report on the event above."
    if gate and is_watched:
        job.losses.append(
            f"Its script {theirs.script} is not run, since a task has a watch or a detector and "
            "not both. Have the prompt ask for it."
        )
    elif gate:
        command = {"executable": "wakeful", "args": ["gate", *gate]}
        detector = {"type": "command", "command": command, "timeoutMs": _LONGEST_CHECK_MS}
        job.choices["trigger"] = {"source": {"type": "time"}, "detector": detector}
    if theirs.enabled_toolsets:
        job.allow_tools(theirs.enabled_toolsets, _TOOLSETS)
    for other in theirs.context_from:
        if other.strip().lower() == "self" or other == theirs.id:
            job.notes.append("For its own last output (context_from), it is told what it sent.")
        else:
            job.losses.append(
                f"It is not given the latest output of job {other} (context_from). To run it on "
                "that output, use --after-task in place of its schedule."
            )


def _read_model(job: Job, theirs: HermesJob, usual_provider: str) -> None:
    provider = (theirs.provider or usual_provider or theirs.provider_snapshot).rpartition(":")[2]
    if theirs.model and provider not in ("", "auto"):
        job.choices["model"] = f"{_PROVIDERS.get(provider, provider)}:{theirs.model}"
    elif pinned := theirs.model or theirs.provider:
        job.losses.append(
            f"It pins {pinned}, which is half of a model's name, so it has the default model. "
            "Pin one with --model PROVIDER:MODEL."
        )
    if (effort := theirs.reasoning_effort) is not True:  # True is the model's default.
        job.set_effort("off" if effort is False else effort, "reasoning_effort")
    if theirs.base_url:
        job.losses.append("Its base_url is dropped. Give it in a [providers] block of config.toml.")


def _read_delivery(job: Job, theirs: HermesJob) -> None:
    job.recipients = _recipients(theirs.deliver, theirs.origin)
    if any(theirs.failure_deliver):
        job.tell_failures_to(_recipients(theirs.failure_deliver, theirs.origin), "failure_deliver")
    if theirs.attach_to_session:
        job.losses.append(
            "Its results joined the chat's own conversation (attach_to_session). Here they are "
            "only sent to it."
        )


def _recipients(targets: list[str], origin: Chat) -> list[Recipient]:
    recipients, platform = [], origin.platform.lower()
    for target in map(str.strip, ",".join(targets).split(",")):
        # A bare platform, too, means the chat that the job came from, if that is on it.
        if platform and origin.chat_id and target.lower() in ("origin", platform):
            address = ":".join(filter(None, [origin.chat_id, origin.thread_id]))
            recipients.append(Recipient(platform, address))
        elif target.lower() in ("origin", "all"):  # Only Hermes knows which chats those are.
            recipients.append(Recipient("hermes"))
        elif target.lower() not in ("", "local"):
            service, _, address = target.partition(":")
            recipients.append(Recipient(service.strip().lower(), address.strip()))
    return recipients


def _parse_schedule(text: str, next_run_at: object) -> dict[str, Any]:
    """The object that Hermes would store for a schedule typed as text in an edited file."""
    typed = " ".join(text.lower().split())
    if len(typed) > _LONGEST_SCHEDULE:
        raise _unreadable(typed, "is too long")
    if duration := _DURATION.fullmatch(typed):
        if duration[1] == "every ":
            minutes = int(duration[2] or 1) * _MINUTES[duration[3][0]]
            return {"kind": "interval", "minutes": minutes}
        if duration[1] is None:
            raise _unreadable(typed, "means once up to Hermes 0.19, and an interval after it")
        if next_run_at is None:
            raise _unreadable(typed, "does not say from when")
        return {"kind": "once", "run_at": next_run_at}
    if re.match(r"\d{4}-\d\d-\d\d", typed):
        return {"kind": "once", "run_at": text.strip()}
    if expression := typed if _CRON.fullmatch(typed) else _days_as_cron(typed):
        return {"kind": "cron", "expr": expression}
    raise _unreadable(typed, "is not one that Hermes reads")


def _days_as_cron(typed: str) -> str | None:
    """As in 'every monday and friday at 9am'."""
    if not (found := _DAYS_AND_TIME.fullmatch(typed)):
        return None
    days = [it for it in found[1].replace(",", " ").split() if it != "and"]
    clock = f"{found[2]}:00" if found[2].isdecimal() else _CLOCK_WORDS.get(found[2], found[2])
    if (
        not days
        or not all(it in _DAYS for it in days)
        or not re.fullmatch(r"[\d: ]+([ap]m)?", clock)
    ):
        return None
    try:
        at = parse_time(clock, "UTC", datetime.now(UTC))
    except WakefulError:
        return None
    return f"{at.minute} {at.hour} * * {','.join(_DAYS[it] for it in days)}"


def _unreadable(typed: str, why: str) -> WakefulError:
    return WakefulError(
        "job_invalid",
        "Its schedule {typed!r} {why}. Write it like 'every 30m', '0 9 * * *', 'every monday 9am' "
        "or '2027-03-01T09:00'.",
        typed=typed[:_LONGEST_SCHEDULE],
        why=why,
    )
