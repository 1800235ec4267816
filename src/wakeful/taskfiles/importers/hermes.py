"""Hermes Agent's cron/jobs.json, with the config.yaml and the scripts that go with it."""

import os
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

import yaml
from pydantic import BeforeValidator, Field

from wakeful.domain.times import canonical_zone
from wakeful.errors import WakefulError
from wakeful.taskfiles.importers.cron_dialects import read_cron
from wakeful.taskfiles.importers.job import Job, Place, shell_line
from wakeful.taskfiles.importers.json_jobs import entries_of, load, read_each
from wakeful.taskfiles.importers.shapes import Shape

_HOW = "Give Hermes's ~/.hermes/cron/jobs.json."
_LONGEST_CHECK_MS = 300_000
_SCRIPT_TIMEOUT = "1h"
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


class Once(Shape):
    kind: Literal["once"]
    run_at: str


class Interval(Shape):
    kind: Literal["interval"]
    minutes: int = Field(gt=0)


class Cron(Shape):
    kind: Literal["cron"]
    expr: str


class Repeat(Shape):
    times: int = 0
    completed: int = 0


class Chat(Shape):
    platform: str = ""
    chat_id: str = ""
    thread_id: str = ""


class HermesJob(Shape):
    schedule: Once | Interval | Cron = Field(discriminator="kind")
    prompt: str = ""
    repeat: Repeat = Field(default_factory=Repeat)
    enabled: bool = True
    state: str = ""
    next_run_at: datetime | None = None
    script: str = ""
    no_agent: bool = False
    skills: Names = []
    skill: Names = []
    workdir: str = ""
    model: str = ""
    provider: str = ""
    provider_snapshot: str = ""
    base_url: str = ""
    context_from: Names = []
    enabled_toolsets: Names = []
    deliver: Names = []
    origin: Chat | str = ""


@dataclass(frozen=True)
class Installation:
    scripts: str
    zone: str
    provider: str


def read(text: str, place: Place) -> list[Job]:
    entries = entries_of(load(text, _HOW), "hermes", _HOW)
    return read_each(entries, partial(_read_job, _installation(place)))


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
        raise WakefulError(error.code, f"{path}: {error.message}") from None
    provider = model.get("provider") if isinstance(model, dict) else None
    return Installation(find("scripts") or usual, zone, str(provider or ""))


def _config(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            config = yaml.safe_load(file)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        # The error's own text would quote the line, which may hold a key.
        mark = getattr(error, "problem_mark", None)
        where = f"Line {mark.line + 1} of {path}" if mark else path
        message = f"{where} is not YAML, and the jobs' time zone is in that file. Correct it."
        raise WakefulError("import_invalid", message) from None
    return config if isinstance(config, dict) else {}


def _read_job(hermes: Installation, job: Job, entry: dict[str, Any]) -> None:
    theirs = HermesJob.of(entry)
    job.call(entry.get("name"), theirs.prompt, theirs.script)
    job.paused = not theirs.enabled or theirs.state == "paused"
    _read_schedule(job, theirs, hermes.zone)
    _read_delivery(job, theirs)
    if theirs.workdir.strip():
        job.choices["workspace"] = theirs.workdir.strip()
    script = _script(job, theirs.script, hermes.scripts) if theirs.script else None
    if not theirs.no_agent:
        _read_agent(job, theirs, script)
        _read_model(job, theirs, hermes.provider)
    elif script:
        line = shell_line(["wakeful", "gate", "--print", script])
        job.choices |= {"script": line, "timeout": _SCRIPT_TIMEOUT}
    else:
        raise WakefulError("job_invalid", "It has no_agent but no script. Give it one.")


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
        message = f"Its script {name} is outside {folder}, so Hermes would not run it. Move it."
        raise WakefulError("job_invalid", message)
    if not os.path.isfile(path):
        job.doubts.append(f"Its script {path} is missing. Put it there.")
    return path


def _read_agent(job: Job, theirs: HermesJob, script: str | None) -> None:
    skills = theirs.skills or theirs.skill
    job.choices["skills"] = [it.rpartition("/")[2] for it in skills if it.strip()]
    job.choices["prompt"] = theirs.prompt
    if not theirs.prompt.strip() and (skills or script):
        job.choices["prompt"] = "Follow your skills." if skills else "Report on the event above."
    if script:
        command = {"executable": "wakeful", "args": ["gate", script]}
        detector = {"type": "command", "command": command, "timeoutMs": _LONGEST_CHECK_MS}
        job.choices["trigger"] = {"source": {"type": "time"}, "detector": detector}
    if theirs.enabled_toolsets:
        job.allow_tools(theirs.enabled_toolsets, _TOOLSETS)
    job.losses += [
        f"It is not given the latest output of job {other} (context_from). To run it on that "
        "output, use --after-task in place of its schedule."
        for other in theirs.context_from
    ]


def _read_model(job: Job, theirs: HermesJob, usual_provider: str) -> None:
    provider = (theirs.provider or usual_provider or theirs.provider_snapshot).rpartition(":")[2]
    if theirs.model and provider not in ("", "auto"):
        job.choices["model"] = f"{_PROVIDERS.get(provider, provider)}:{theirs.model}"
    elif pinned := theirs.model or theirs.provider:
        job.losses.append(
            f"It pins {pinned}, which is half of a model's name, so it has the default model. "
            "Pin one with --model PROVIDER:MODEL."
        )
    if theirs.base_url:
        job.losses.append("Its base_url is dropped. Give it in a [providers] block of config.toml.")


def _read_delivery(job: Job, theirs: HermesJob) -> None:
    chat = theirs.origin
    for target in map(str.strip, ",".join(theirs.deliver).split(",")):
        if target.lower() == "origin" and isinstance(chat, Chat) and chat.platform:
            job.deliver_to(chat.platform, ":".join(filter(None, [chat.chat_id, chat.thread_id])))
        elif target.lower() in ("origin", "all"):  # Only Hermes knows which chats those are.
            job.deliver_to("hermes")
        elif target.lower() not in ("", "local"):
            service, _, address = target.partition(":")
            job.deliver_to(service, address)
    job.choices["deliver"] = list(job.channels)
