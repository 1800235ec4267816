"""What `openclaw cron list --all --json` prints, and the jobs.json of older releases."""

import math
import os
from collections import Counter
from datetime import datetime
from functools import partial
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field

from wakeful.errors import WakefulError, msg
from wakeful.taskfiles.importers.cron_dialects import read_cron
from wakeful.taskfiles.importers.job import (
    NO_TIME_LIMIT,
    Job,
    Place,
    Recipient,
    json_digest,
    shell_line,
    unsupported,
)
from wakeful.taskfiles.importers.json_jobs import CamelShape, load, read_each

_HOW = "Give what `openclaw cron list --all --json` prints."
_BUILT_IN = ("heartbeat:", "skill-collection-review:", "memory-core:")
_OTHER_JSON = "Its webhook will get Wakeful's JSON, which is not OpenClaw's."
_OF_THE_LIST = "version|snapshotRevision|total|offset|limit|hasMore|nextOffset|deliveryPreviews"
# A recipient may name its service, as in telegram:123. Other prefixes, like user:, do not.
_SERVICES = (
    *("telegram", "discord", "slack", "whatsapp", "signal", "imessage", "matrix", "mattermost"),
    *("msteams", "googlechat", "feishu", "line", "irc"),
)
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


Seconds = Annotated[float, Field(ge=0, lt=10**9)]
Json = dict[str, Any]
_KINDS = {it.lower(): it for it in ("agentTurn", "systemEvent")}
_SCHEDULE_KINDS = {"at": "at", "everyMs": "every", "expr": "cron"}
_OF_TURN = ("model", "thinking", "timeoutSeconds", "allowUnsafeExternalContent")
_OF_DELIVERY = {
    "channel": "channel",
    "provider": "channel",
    "to": "to",
    "threadId": "threadId",
    "bestEffortDeliver": "bestEffort",
}


class At(CamelShape):
    kind: Literal["at"]
    at: datetime


class Every(CamelShape):
    kind: Literal["every"]
    every_ms: int = Field(gt=0, lt=10**13)
    anchor_ms: datetime | None = None


class Cron(CamelShape):
    kind: Literal["cron"]
    expr: str
    tz: str = ""
    stagger_ms: int = 0


class Clockless(CamelShape):
    ignored = "command|mode|match|batchMs|maxBatchBytes"  # The whole schedule is a loss.

    kind: Literal["on-exit", "stream"]
    cwd: str = ""


class Payload(CamelShape):
    ignored = "toolsAllow|toolsAllowIsDefault"  # Only a turn has tools.

    timeout_seconds: Seconds | None = None


class Turn(Payload):
    kind: Literal["agentTurn", "systemEvent"]
    message: str
    model: str = ""
    fallbacks: list[str] = []
    thinking: str = ""
    tools_allow: list[str] = ["*"]
    light_context: bool = False
    allow_unsafe_external_content: bool = False


class Command(Payload):
    kind: Literal["command"]
    argv: list[str] = Field(min_length=1)
    cwd: str = ""
    env: dict[str, str] = {}
    input: str = ""
    no_output_timeout_seconds: Seconds = 0
    output_max_bytes: int = 0


class JavaScript(Payload):
    ignored = ".*"  # The whole job is skipped.

    kind: Literal["script"]


class Route(CamelShape):
    """Where a message goes. An empty field is not given."""

    mode: Literal["", "none", "webhook", "announce"] = ""
    channel: Annotated[str, BeforeValidator(lambda it: str(it).strip().lower())] = ""
    to: str = ""
    thread_id: str = ""
    account_id: str = ""

    def given(self) -> dict[str, str]:
        return {name: it for name in Route.model_fields if (it := getattr(self, name))}

    def over(self, below: "Route") -> "Route":
        """This route, with its empty fields taken from `below` if that is of the same kind."""
        differs = self.channel not in ("", below.channel)
        if differs or self.mode not in ("", below.mode or "announce"):
            return self
        return below.model_copy(update=({"thread_id": ""} if self.to else {}) | self.given())


class Delivery(Route):
    best_effort: bool = False
    completion_destination: Route = Field(default_factory=Route)
    failure_destination: Route = Field(default_factory=Route)


class FailureAlert(Route):
    ignored = "after|cooldownMs|includeSkipped"  # A note says that the rules are Wakeful's.


class Trigger(CamelShape):
    ignored = "script"  # The whole trigger is a loss.

    once: bool = False


class Pacing(CamelShape):
    ignored = "min|max"  # The whole is a loss.


class Isolation(CamelShape):
    ignored = "postToMain(Prefix|Mode|MaxChars)"  # OpenClaw itself has dropped these.


class Owner(CamelShape):
    ignored = "agentId|sessionKey|accountId"


class ToolPolicy(CamelShape):
    ignored = "version|ownerSessionKey|ownerAccountId"

    mode: str = "trusted"


class OpenClawJob(CamelShape):
    ignored = (
        "id|jobId|name|displayName|declarationKey|createdActor|toolsAllowProvenance"
        "|state|status|updatedAtMs|nextRunAtMs|last(Run|Deliver|Failure).*"
        "|deliverySuppressionReason|configRevision|effectiveAgentId"
        "|deleteAfterRun"  # A one-off is over after its run either way.
        "|wakeMode"  # It is for the main chat, which is a loss.
    )

    schedule: At | Every | Cron | Clockless = Field(discriminator="kind")
    payload: Turn | Command | JavaScript = Field(discriminator="kind")
    enabled: bool = True
    description: str = ""
    agent_id: str = "main"
    created_at_ms: datetime | None = None
    session_target: str = "isolated"
    session_key: str = ""
    delivery: Delivery
    notify: bool = False
    trigger: Trigger | None = None
    failure_alert: FailureAlert | bool = True
    pacing: Pacing | None = None
    isolation: Isolation | None = None
    owner: Owner | None = None
    scheduled_tool_policy: ToolPolicy = Field(default_factory=ToolPolicy)


def read(text: str, place: Place) -> list[Job]:
    file = load(text, "openclaw", _HOW)
    sessions = Counter(str(it.get("sessionTarget")) for it in file.entries if isinstance(it, dict))
    jobs = read_each(file, partial(_read_job, place, sessions), ignored=_OF_THE_LIST)
    if file.beside.get("hasMore"):
        why = msg(
            "The file is one page of a longer list. Export the other pages, and import them too."
        )
        jobs.append(Job("", "the rest", refusal=WakefulError("jobs_missing", why)))
    return jobs


def _read_job(place: Place, sessions: Counter[str], job: Job, entry: dict[str, Any]) -> None:
    if str(entry.get("declarationKey")).startswith(_BUILT_IN):
        raise WakefulError("job_built_in", "It is OpenClaw's own housekeeping.")
    theirs = OpenClawJob.read(job, _modernised(entry))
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
        job.choices["timeout"] = f"{math.ceil(seconds)}s" if seconds else NO_TIME_LIMIT
    _read_delivery(job, theirs)
    _read_failure_alerts(job, theirs)
    _read_conditions(job, theirs)
    _note_differences(job, theirs)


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
    job.set_effort(turn.thinking, "thinking")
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
    if command.output_max_bytes:
        job.losses.append("Its output is not cut at its outputMaxBytes. Pipe it to `head -c`.")


def _read_delivery(job: Job, theirs: OpenClawJob) -> None:
    delivery = theirs.delivery
    job.recipients = _recipients(job, theirs, delivery)
    if delivery.completion_destination.given():
        job.recipients += _recipients(job, theirs, delivery.completion_destination)
    elif theirs.notify and delivery.mode != "webhook":  # The one webhook of older releases.
        job.recipients.append(
            Recipient("webhook", "openclaw", url="webhook+THE_URL_IN_CRON_WEBHOOK")
        )
        job.notes.append(_OTHER_JSON)


def _read_failure_alerts(job: Job, theirs: OpenClawJob) -> None:
    delivery, alert = theirs.delivery, theirs.failure_alert
    if alert is False:
        job.tell_failures_to([], "failureAlert")
        return
    routes = {"failureDestination": delivery.failure_destination}
    if isinstance(alert, FailureAlert):
        routes["failureAlert"] = alert
        job.notes.append("Its failures are alerted by Wakeful's rules, not by its failureAlert.")
    if not (given := {key: it for key, it in routes.items() if it.given()}):
        return
    route = Route() if delivery.mode == "webhook" else delivery.model_copy(update={"mode": ""})
    for layer in given.values():
        route = layer.over(route)
    job.tell_failures_to(_recipients(job, theirs, route), ", ".join(given))


def _recipients(job: Job, theirs: OpenClawJob, route: Route) -> list[Recipient]:
    if route.mode == "none":
        return []
    if route.mode != "webhook" and not route.to.strip().lower().startswith(("http://", "https://")):
        return [_chat(theirs, route)]
    try:
        host = urlsplit(route.to).hostname or ""
    except ValueError:
        raise WakefulError("job_invalid", "Correct its webhook's `to`: it is no URL.") from None
    if _OTHER_JSON not in job.notes:
        job.notes.append(_OTHER_JSON)
    # The rest of the URL may be a secret.
    return [Recipient("webhook", host, json_digest(route.to)[:6], "webhook+THE_URL_IN_THE_JOB")]


def _chat(theirs: OpenClawJob, route: Route) -> Recipient:
    # Only OpenClaw knows which service was the last.
    service = "openclaw" if route.channel in ("", "last") else route.channel
    prefix, _, rest = (to := route.to.strip()).partition(":")
    if rest and prefix.lower() in (_SERVICES if service == "openclaw" else (service,)):
        service, to = prefix.lower(), rest
    to = to.removeprefix("channel:").replace(":topic:", ":")
    thread = "" if to.endswith(f":{route.thread_id}") else route.thread_id
    labels = [] if route.account_id in ("", "default") else ["via", route.account_id]
    if not to:  # Then it is the last chat of the job's own session, or else of its agent.
        kind, _, named = theirs.session_target.partition(":")
        session = named if kind == "session" and ":" in named else theirs.session_key
        session = (session or theirs.agent_id).removeprefix("agent:").removesuffix(":main")
        labels += [] if session == "main" else [session]
    return Recipient(service, ":".join(filter(None, [to, thread])), " ".join(labels))


def _read_conditions(job: Job, theirs: OpenClawJob) -> None:
    if theirs.trigger and theirs.trigger.model_fields_set:
        job.losses.append(
            "Its trigger is JavaScript that needs OpenClaw's tools, so it would run at every "
            "slot. Give it a watch, such as --watch-command or --watch-git, or a --trigger-file."
        )
        if theirs.trigger.once:
            job.choices["maxExecutions"] = 1
    if theirs.pacing and theirs.pacing.model_fields_set:
        job.losses.append("Its pacing is dropped: the agent does not pick the next run's time.")


def _note_differences(job: Job, theirs: OpenClawJob) -> None:
    """Note the settings that Wakeful ignores, but that need not keep the task disabled."""
    turn = theirs.payload if isinstance(theirs.payload, Turn) else None
    differences = {
        "Its description is not kept.": theirs.description.strip(),
        "A failed delivery is alerted, in spite of its bestEffort.": theirs.delivery.best_effort,
        "It has its usual context, in spite of its lightContext.": turn and turn.light_context,
        "Outside text is marked untrusted, in spite of its allowUnsafeExternalContent.": (
            turn and turn.allow_unsafe_external_content
        ),
        "It has the tools of its toolsAllow, whatever the chat that made it was allowed.": (
            turn and theirs.scheduled_tool_policy.mode != "trusted"
        ),
        f"The model, tools and memory of its agent, {theirs.agent_id[:80]}, are not imported.": (
            turn and theirs.agent_id != "main"
        ),
    }
    job.notes += [note for note, applies in differences.items() if applies]


def _modernised(entry: Json) -> Json:
    """Rewrite a job of an older release, as `openclaw doctor` does.

    A key is moved only to a place that is free or holds the same. One that disagrees stays where it
    is, and so becomes a loss.
    """
    job = {key: dict(it) if isinstance(it, dict) else it for key, it in entry.items()}
    if isinstance(job.get("schedule"), str):
        job["schedule"] = {"expr": job["schedule"]}
    if isinstance(schedule := job.get("schedule"), dict):
        _modernise_schedule(schedule)
    if "payload" not in job and (key := _first(job, "message", "text", "command")):
        job["payload"] = {"message" if key == "message" else "text": job.pop(key)}
    payload, delivery = job.get("payload"), job.setdefault("delivery", {})
    if isinstance(payload, dict) and isinstance(delivery, dict):
        _modernise_payload(job, payload)
        _modernise_delivery(delivery, payload, job)
    return job


def _modernise_schedule(schedule: Json) -> None:
    _move(schedule, "atMs", schedule, "at")
    _move(schedule, "cron", schedule, "expr")
    if "kind" in schedule:
        schedule["kind"] = _word(schedule["kind"])
    elif key := _first(schedule, *_SCHEDULE_KINDS):
        schedule["kind"] = _SCHEDULE_KINDS[key]


def _modernise_payload(job: Json, payload: Json) -> None:
    if "kind" in payload:
        payload["kind"] = _KINDS.get(kind := _word(payload["kind"]), kind)
    elif key := _first(payload, "message", "text"):
        payload["kind"] = "agentTurn" if key == "message" else "systemEvent"
    if payload.get("kind") in _KINDS.values():
        _move(payload, "text", payload, "message")
        for key in ("message", *_OF_TURN):
            _move(job, key, payload, key)


def _modernise_delivery(delivery: Json, *older_places: Json) -> None:
    if "mode" in delivery:
        mode = _word(delivery["mode"])
        delivery["mode"] = "announce" if mode == "deliver" else mode
    for place in older_places:
        if isinstance(place.get("deliver"), bool):
            place["deliver"] = "announce" if place["deliver"] else "none"
            _move(place, "deliver", delivery, "mode")
        for old, new in _OF_DELIVERY.items():
            _move(place, old, delivery, new)


def _move(source: Json, key: str, target: Json, new_key: str) -> None:
    if key in source and target.setdefault(new_key, source[key]) == source[key]:
        del source[key]


def _first(fields: Json, *keys: str) -> str | None:
    return next((key for key in keys if key in fields), None)


def _word(value: object) -> str:
    return str(value).strip().lower()
