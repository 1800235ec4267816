"""What `openclaw cron list --all --json` prints, and the jobs.json of older releases."""

import os
from collections import Counter
from datetime import datetime
from functools import partial
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import AliasChoices, ConfigDict, Field
from pydantic.alias_generators import to_camel

from wakeful.errors import WakefulError
from wakeful.taskfiles.importers.cron_dialects import read_cron
from wakeful.taskfiles.importers.job import (
    NO_TIME_LIMIT,
    Job,
    Place,
    fingerprint,
    shell_line,
    unsupported,
)
from wakeful.taskfiles.importers.json_jobs import entries_of, load, read_each
from wakeful.taskfiles.importers.shapes import Shape

_HOW = "Give what `openclaw cron list --all --json` prints."
_BUILT_IN = ("heartbeat:", "skill-collection-review:", "memory-core:")
_TOOLS = {
    "read": ("read_file",),
    "write": ("write_file",),
    "ls": ("list_files",),
    "web_search": ("web_search",),
    "web_fetch": ("fetch",),
    "group:web": ("web_search", "fetch"),
    "group:fs": ("read_file", "write_file", "edit_file", "list_files"),
    **dict.fromkeys(("edit", "apply_patch"), ("edit_file",)),
    **dict.fromkeys(("exec", "bash", "process", "group:runtime"), ("shell",)),
    **dict.fromkeys(("cron", "memory_search", "memory_get", "group:memory"), ("wakeful",)),
}


class Camel(Shape):
    model_config = ConfigDict(alias_generator=to_camel, val_temporal_unit="milliseconds")


class At(Camel):
    kind: Literal["at"]
    at: datetime = Field(validation_alias=AliasChoices("at", "atMs"))


class Every(Camel):
    kind: Literal["every"]
    every_ms: int = Field(gt=0, lt=10**13)
    anchor_ms: datetime | None = None


class Cron(Camel):
    kind: Literal["cron"]
    expr: str
    tz: str = ""
    stagger_ms: int = 0


class Clockless(Camel):
    kind: Literal["on-exit", "stream"]
    cwd: str = ""


class Payload(Camel):
    timeout_seconds: int | None = None


class Turn(Payload):
    kind: Literal["agentTurn", "systemEvent"]
    message: str = Field(validation_alias=AliasChoices("message", "text"))
    model: str = ""
    fallbacks: list[str] = []
    thinking: str = ""
    tools_allow: list[str] = ["*"]


class Command(Payload):
    kind: Literal["command"]
    argv: list[str] = Field(min_length=1)
    cwd: str = ""
    env: dict[str, str] = {}
    input: str = ""
    no_output_timeout_seconds: int = 0


class JavaScript(Payload):
    kind: Literal["script"]


class Delivery(Camel):
    mode: Literal["none", "webhook", "announce"] = "announce"
    channel: str = "last"
    to: str = ""
    thread_id: str = ""


class OpenClawJob(Camel):
    schedule: At | Every | Cron | Clockless = Field(discriminator="kind")
    payload: Turn | Command | JavaScript = Field(discriminator="kind")
    enabled: bool = True
    agent_id: str = "main"
    created_at_ms: datetime | None = None
    session_target: str = "isolated"
    delivery: Delivery = Field(default_factory=Delivery)
    trigger: dict[str, Any] = {}
    failure_alert: dict[str, Any] | bool = False
    pacing: dict[str, Any] = {}


def read(text: str, place: Place) -> list[Job]:
    document = load(text, _HOW)
    entries = entries_of(document, "openclaw", _HOW)
    sessions = Counter(str(it.get("sessionTarget")) for it in entries if isinstance(it, dict))
    jobs = read_each(entries, partial(_read_job, place, sessions))
    if isinstance(document, dict) and document.get("hasMore"):
        why = "The file is one page of a longer list. Export the other pages, and import them too."
        jobs.append(Job("", "the rest", refusal=WakefulError("jobs_missing", why)))
    return jobs


def _read_job(place: Place, sessions: Counter[str], job: Job, entry: dict[str, Any]) -> None:
    if str(entry.get("declarationKey")).startswith(_BUILT_IN):
        raise WakefulError("job_built_in", "It is OpenClaw's own housekeeping.")
    theirs = OpenClawJob.of(entry)
    job.paused = not theirs.enabled
    agent = "" if theirs.agent_id == "main" else f"-{theirs.agent_id}"
    folder = os.path.join(place.home, ".openclaw", f"workspace{agent}")
    if not place.workspace and os.path.isdir(folder):
        job.choices["workspace"] = folder
    _read_schedule(job, theirs, place.zone)
    match payload := theirs.payload:
        case Turn():
            _read_turn(job, payload)
            _read_session(job, theirs.session_target, sessions)
        case Command():
            _read_command(job, payload)
        case JavaScript():
            raise unsupported(
                "It is JavaScript that needs OpenClaw's tools. Rewrite it for `task add --script`."
            )
    if (seconds := payload.timeout_seconds) is not None:
        job.choices["timeout"] = f"{seconds}s" if seconds else NO_TIME_LIMIT
    _read_delivery(job, theirs.delivery)
    _read_conditions(job, theirs)


def _read_schedule(job: Job, theirs: OpenClawJob, zone: str) -> None:
    job.choices["tz"] = zone
    match schedule := theirs.schedule:
        case At():
            job.choices["at"] = schedule.at.isoformat() + ("" if schedule.at.tzinfo else "Z")
        case Every():
            anchor = schedule.anchor_ms or theirs.created_at_ms
            seconds = max(1, round(schedule.every_ms / 1000))
            job.choices |= {"every": f"{seconds}s", "startAt": anchor and anchor.isoformat()}
            if schedule.every_ms % 1000:
                job.losses.append(f"Its {schedule.every_ms} ms are rounded to {seconds}s.")
        case Cron():
            read_cron(job, schedule.expr, "croner")
            job.choices["tz"] = schedule.tz or zone
            if schedule.stagger_ms >= 1000:
                job.choices["jitter"] = f"{schedule.stagger_ms // 1000}s"
        case Clockless():
            job.choices |= {"workspace": schedule.cwd} if schedule.cwd else {}
            job.losses.append(
                f"It waited on a command ({schedule.kind}), and now runs only by hand. Have the "
                "command call `wakeful task run-now`, or use --watch-command or --on-file."
            )


def _read_turn(job: Job, turn: Turn) -> None:
    job.choices["prompt"] = turn.message
    for key, name in zip(("model", "fallbackModel"), (turn.model, *turn.fallbacks), strict=False):
        if "/" in name:
            job.choices[key] = name.replace("/", ":", 1)
        elif name:
            job.losses.append(f"The model {name!r} is an alias in OpenClaw. Give PROVIDER:MODEL.")
    job.losses += [f"A task has one fallback, so {it} is dropped." for it in turn.fallbacks[1:]]
    if turn.thinking:
        job.losses.append(f"Its thinking level ({turn.thinking}) is left to the model.")
    if "*" not in turn.tools_allow:
        job.allow_tools(turn.tools_allow, _TOOLS)


def _read_session(job: Job, target: str, sessions: Counter[str]) -> None:
    kind = target.partition(":")[0].strip().lower()
    if kind == "isolated":
        return
    job.choices["session"] = "single"
    if kind != "session":
        job.losses.append(f"It spoke in the {target} chat. Here it has a session of its own.")
    elif sessions[target] > 1:
        job.losses.append(
            f"It shared {target} with other jobs, and here has a session of its own. To share "
            "one, give each task the same --session ID."
        )
    else:
        job.notes.append("Its session starts with no history.")


def _read_command(job: Job, command: Command) -> None:
    job.choices["script"] = shell_line(command.argv, command.input)
    job.choices |= {"workspace": command.cwd} if command.cwd else {}
    job.give_variables(command.env)
    if command.no_output_timeout_seconds:
        job.losses.append("It is no longer ended for printing nothing, only at its --timeout.")


def _read_delivery(job: Job, delivery: Delivery) -> None:
    if delivery.mode == "webhook":
        try:
            url = urlsplit(delivery.to)
        except ValueError:
            raise WakefulError("job_invalid", "Correct its delivery.to: it is no URL.") from None
        # The rest of the URL may be a secret.
        address = f"{url.hostname or ''} {fingerprint(delivery.to)[:6]}"
        job.deliver_to("webhook", address, "webhook+THE_URL_IN_DELIVERY_TO")
        job.notes.append("Its webhook will get Wakeful's JSON, which is not OpenClaw's.")
    elif delivery.mode == "announce" and delivery.channel == "last":
        job.deliver_to("openclaw")  # Only OpenClaw knows which chat that was.
    elif delivery.mode == "announce":
        address = delivery.to.removeprefix("channel:")
        job.deliver_to(delivery.channel, ":".join(filter(None, [address, delivery.thread_id])))
    job.choices["deliver"] = list(job.channels)


def _read_conditions(job: Job, theirs: OpenClawJob) -> None:
    if theirs.trigger:
        job.losses.append(
            "Its trigger is JavaScript that needs OpenClaw's tools, so it would run at every "
            "slot. Give it a watch, such as --watch-command or --watch-git, or a --trigger-file."
        )
        if theirs.trigger.get("once"):
            job.choices["maxExecutions"] = 1
    if theirs.pacing:
        job.losses.append("Its pacing is dropped: the agent does not pick the next run's time.")
    alert = theirs.failure_alert
    if isinstance(alert, dict) and not {"channel", "to"}.isdisjoint(alert):
        job.losses.append("Its failure alerts had their own address. Set alert_channel instead.")
    elif alert:
        job.notes.append("Its failures are alerted by Wakeful's rules, not by its failureAlert.")
