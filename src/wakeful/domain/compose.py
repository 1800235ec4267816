"""From a caller's choices to a spec: resolve them, lay them over the old ones, check the whole."""

import os
import unicodedata
from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import islice, pairwise
from typing import Any
from zoneinfo import ZoneInfo

from pydantic.alias_generators import to_snake

from wakeful.domain.active_hours import ActiveHours
from wakeful.domain.budget import clean_budgets
from wakeful.domain.choices import ScheduleChoices, TaskChoices
from wakeful.domain.compose_waking import DETAILS, WATCH_FIELDS, check_waking, resolve_source
from wakeful.domain.cron import clean_cron, refuse_idle_steps
from wakeful.domain.flags import flag, only_one, unusable
from wakeful.domain.hosts import clean_host, clean_hosts
from wakeful.domain.rules import SANDBOX_NEEDS, Need
from wakeful.domain.schedule import FIRST_SLOT_DELAY, Schedule
from wakeful.domain.spec import TOOLS, TaskSpec, options_that_need
from wakeful.domain.times import canonical_zone, format_duration, parse_time, say_time
from wakeful.domain.types import VARIABLE_NAME
from wakeful.errors import WakefulError, did_you_mean, msg

LONGEST_PROMPT = 256 * 1024
LONGEST_COMMAND = 64 * 1024  # Linux refuses one argument of 128 KiB.
SHORTEST_INTERVAL = timedelta(seconds=1)

_SCHEDULES = ("at", "in_", "once", "every", "cron")
_SCHEDULE_DETAILS = ("start_at", "missed", "grace", "jitter", "active_hours")
_ACTIONS = ("prompt", "script", "message")
_IN_EVERY_TASK = ("runtime", "workspace")
_UNCLEARABLE = {"in_", "origin", "prompt", "script", "message", "tz"}
_CLEARABLE = {
    **{name: (name,) for name in TaskChoices.model_fields if name not in _UNCLEARABLE},
    "schedule": ("at", "once", "every", "cron", *_SCHEDULE_DETAILS),
    "every": ("every", "start_at"),
    **dict.fromkeys(("trigger", "trigger_file", *WATCH_FIELDS), ("trigger", "watch")),
    "after_task": ("after_task", "when"),
    **dict.fromkeys(("network", "listed_only"), ("network", "listed_only")),
    "losses": ("losses",),
    "tag": ("tags",),
    "secret": ("secrets",),
    "skill": ("skills",),
    "budget": ("budgets",),
}


def compose(
    base: TaskSpec, choices: ScheduleChoices, now: datetime, clear: Iterable[str] = ()
) -> TaskSpec:
    """`base` with the choices applied. A new schedule or action replaces the old one."""
    known = {*TaskSpec.model_fields, "in_", *WATCH_FIELDS, *DETAILS}
    given = {name: value for name, value in choices if name in known and value is not None}
    cleared = {field for name in clear for field in _clearable(name)}
    if both := sorted(cleared & given.keys()):
        raise WakefulError(
            "option_conflict", "{option} is both set and cleared.", option=flag(both[0])
        )
    if only_one(_SCHEDULES, given, "schedule_conflict", "schedule"):
        cleared |= {"at", "once", "every", "cron", *(() if "every" in given else ("start_at",))}
    if only_one(_ACTIONS, given, "action_conflict", "action"):
        cleared |= set(_ACTIONS)
    resolve_source(given, base, cleared)
    kept = {name: value for name, value in base if name not in cleared}
    spec = TaskSpec(**kept | _resolve(given, base.tz, now))
    if given.get("runtime", spec.runtime) != spec.runtime:
        raise WakefulError(
            "option_conflict", "{--runtime} {given} cannot do that action.", given=given["runtime"]
        )
    _check_schedule(spec, base, now)
    check_waking(spec)
    return spec


def check_action(spec: TaskSpec) -> None:
    if not spec.action:
        raise WakefulError(
            "action_missing",
            msg(
                "Say what the task does, with {--prompt}, --prompt-file, {--script} or {--message}."
            ),
        )
    lacks: dict[Need, str] = {
        "agent": f"A {spec.runtime} needs no model",
        "sandbox": f"This {spec.runtime} does not run in the sandbox",
        "work": "A message runs no command",
        "commands": "A message runs no command",
        "hold": "The task has no --hold",
    }
    for need in (need for need in lacks if not spec.has(need)):
        for name in options_that_need(*(SANDBOX_NEEDS if need == "sandbox" else [need])):
            if name not in _IN_EVERY_TASK and not spec.is_default(name):
                raise unusable(name, lacks[need])
    if not spec.timeout:
        raise WakefulError("duration_invalid", msg("{--timeout} must be longer than 0s."))
    if both := sorted(spec.env.keys() & set(spec.secrets)):
        raise WakefulError(
            "option_conflict", "{both} is given by both {--env} and {--secret}.", both=both[0]
        )


def check_interval(spec: TaskSpec, min_interval: timedelta) -> None:
    always_wakes = spec.prompt is not None and spec.source is None
    if always_wakes and spec.every is not None and spec.every < min_interval:
        raise WakefulError(
            "interval_too_short",
            "A model may be woken every {duration} at most. Lengthen {--every}, add a watch, or "
            "lower min_interval in config.toml.",
            duration=format_duration(min_interval),
        )


def clean_label(text: str, what: str) -> str:
    """A name or a tag: one line, with no stray spaces."""
    label = unicodedata.normalize("NFC", " ".join(text.split()))
    if not label or any(unicodedata.category(letter) == "Cc" for letter in label):
        raise WakefulError(f"{what}_invalid", "A {what} must be some printable text.", what=what)
    return label


def clean_tag(text: str) -> str:
    return clean_label(text, "tag").lower()


def _clearable(name: str) -> tuple[str, ...]:
    key = to_snake(name.strip().lstrip("-").replace("-", "_"))
    if key not in _CLEARABLE:
        names = sorted({flag(field)[2:] for field in _CLEARABLE})
        hint = did_you_mean(name, names) or f" These can: {', '.join(names)}."
        raise WakefulError(
            "field_unknown", "{name!r} cannot be cleared.{hint}", name=name, hint=hint
        )
    return _CLEARABLE[key]


def _resolve(given: dict[str, Any], zone: str, now: datetime) -> dict[str, Any]:
    if "tz" in given:
        zone = given["tz"] = canonical_zone(given["tz"])
    for name in given.keys() & {"at", "start_at", "deadline"}:
        given[name] = parse_time(given[name], zone, now)
    if "in_" in given:
        given["at"] = now + given.pop("in_")
    if "active_hours" in given:
        given["active_hours"] = str(ActiveHours(given["active_hours"], ZoneInfo(zone)))
    for name in given.keys() & {*_ACTIONS, "verify"}:
        given[name] = clean_text(name, given[name])
    for name in given.keys() & {"workspace", "env_file", "on_file"}:
        given[name] = _absolute(name, given[name])
    for name in given.keys() & {"allow_read", "allow_write"}:
        given[name] = [_absolute(name, path) for path in given[name]]
    for name in given.keys() & _CLEANERS.keys():
        given[name] = _CLEANERS[name](given[name])
    return given


def clean_text(name: str, text: str) -> str:
    limit = LONGEST_PROMPT if name == "prompt" else LONGEST_COMMAND
    if not text.strip():
        raise WakefulError(
            f"{name}_empty", "The {name} is empty. Say what is to be done.", name=name
        )
    if len(text.encode()) > limit:
        raise WakefulError(
            f"{name}_too_large",
            "The {name} is over the limit of {limit} KiB. Put the bulk in a file in the "
            "workspace, and name that file.",
            name=name,
            limit=limit // 1024,
        )
    if "\0" in text:
        raise WakefulError(
            f"{name}_invalid", "The {name} holds a NUL byte. Is it UTF-8 text?", name=name
        )
    return text.strip()


def _absolute(name: str, path: str) -> str:
    if not os.path.isabs(path) or "\0" in path:
        raise WakefulError(
            "path_invalid",
            "{option} must be an absolute path, not {path!r}.",
            option=flag(name),
            path=path,
        )
    return os.path.normpath(path)


def _tools(names: list[str]) -> list[str]:
    of_servers = sorted({name.strip() for name in names if "__" in name})  # SERVER__TOOL
    chosen = [name.strip().lower() for name in names if "__" not in name]
    for name in set(chosen) - set(TOOLS) if chosen != ["none"] else ():
        hint = did_you_mean(name, list(TOOLS)) or f" The tools are {', '.join(TOOLS)}, or none."
        raise WakefulError("tool_unknown", "There is no tool {name!r}.{hint}", name=name, hint=hint)
    return [name for name in TOOLS if name in chosen] + of_servers


def _channels(names: list[str]) -> list[str]:
    chosen = list(dict.fromkeys(name.strip().lower() for name in names))
    return [] if chosen == ["none"] else chosen


def _hosts(typed: list[str]) -> list[str]:
    """A blank one is refused, since an unset shell variable must not empty the list."""
    return sorted({host for text in typed for host in clean_hosts([text]) or [clean_host(text)]})


def _variable_names(names: Iterable[str]) -> list[str]:
    for name in names:
        if not VARIABLE_NAME.fullmatch(name):
            raise WakefulError(
                "env_invalid", "A variable's or secret's name has only letters, digits and _."
            )
    return sorted(set(names))


def _variables(env: dict[str, str]) -> dict[str, str]:
    text = "".join([*_variable_names(env), *env.values()])
    if "\0" in text or len(text.encode()) > LONGEST_COMMAND:
        raise WakefulError(
            "env_invalid", msg("{--env} takes 64 KiB of text in all, with no NUL byte.")
        )
    return env


_CLEANERS: dict[str, Any] = {
    "name": lambda name: clean_label(name, "name"),
    "cron": clean_cron,
    "tags": lambda tags: sorted(set(map(clean_tag, tags))),
    "deliver": _channels,
    "review_via": lambda name: name.strip().lower(),
    "session": lambda name: None if name.strip().lower() == "new" else name.strip().lower(),
    "lock": lambda name: clean_label(name, "lock").lower(),
    "host": lambda label: clean_label(label, "host").lower(),
    "profile": lambda name: name.strip().lower(),
    "runtime": lambda name: name.strip().lower(),
    "model": str.strip,
    "skills": lambda names: sorted({name.strip().lower() for name in names}),
    "mcp": lambda names: sorted(set(names)),
    "allow_host": _hosts,
    "budgets": clean_budgets,
    "tools": _tools,
    "secrets": _variable_names,
    "env": _variables,
}


def _check_schedule(spec: TaskSpec, base: TaskSpec, now: datetime) -> None:
    for name in ("at", "deadline"):
        moment = getattr(spec, name)
        if moment is not None and moment != getattr(base, name) and moment <= now:
            raise WakefulError(
                "time_in_past",
                "{option} {time} has passed. It is now {time2}; give a later time.",
                option=flag(name),
                time=say_time(moment, spec.tz),
                time2=say_time(now, spec.tz),
            )
    if spec.every is not None and spec.every < SHORTEST_INTERVAL:
        raise WakefulError("interval_too_short", msg("{--every} must be at least 1s."))
    if spec.start_at is not None and spec.every is None:
        raise unusable("start_at", "The task has no interval")
    if spec.is_one_off and not spec.has_events and (spec.max_executions or 1) > 1:
        raise unusable("max_executions", "The task runs once")
    if spec.active_hours is not None and not spec.repeats:
        raise unusable("active_hours", "The task does not repeat")
    for name in _SCHEDULE_DETAILS:
        if not (spec.is_default(name) or spec.is_scheduled):
            raise unusable(name, "The task has no schedule")
    if spec.at is not None and spec.deadline is not None and spec.deadline <= spec.at:
        raise WakefulError(
            "schedule_never_fires", msg("The {--deadline} must come after the one slot.")
        )
    if spec.cron is not None and spec.cron != base.cron:
        refuse_idle_steps(spec.cron)
    if spec.repeats:
        _check_slots(spec, base, now)


def _check_slots(spec: TaskSpec, base: TaskSpec, now: datetime) -> None:
    # A deadline that was already there may have passed; that must not stop other edits.
    ending = spec if spec.deadline != base.deadline else spec.model_copy(update={"deadline": None})
    schedule = Schedule(ending, now + FIRST_SLOT_DELAY)
    first = schedule.after(now)
    if first is None and not (base.repeats and ending.deadline):
        raise WakefulError(
            "schedule_never_fires" if spec.active_hours or ending.deadline else "cron_invalid",
            "This schedule never has a slot: {schedule}. Change its times, its active hours or "
            "its deadline.",
            schedule=schedule.describe(),
        )
    if spec.jitter:
        gaps = [b - a for a, b in pairwise(islice(schedule.starting(first), 100))]
        if gaps and spec.jitter >= min(gaps):
            raise WakefulError(
                "jitter_too_long",
                "{--jitter} must be less than the {duration} between two slots.",
                duration=format_duration(min(gaps)),
            )
