"""Rewrites commands that are spelled as in MyAgents and Yachiyo into Wakeful's own."""

import json
import os
import re
from typing import Any

from wakeful.cli import client
from wakeful.cli.table import UsageError, load_commands
from wakeful.client.connection import Data
from wakeful.errors import did_you_mean

COMMANDS = {
    "cron": {
        **{name: name for name in ("list", "add", "update", "start", "stop", "run-now", "runs")},
        "exit": "exit",
        "remove": "delete",
    },
    "schedule": {
        **{name: name for name in ("list", "runs", "add", "update")},
        "enable": "start",
        "disable": "stop",
        "remove": "delete",
    },
}
_FLAGS = {
    "--task-md-file": "--prompt-file",
    "--task-md-content": "--prompt",
    "--dispatch-at": "--at",
    "--cron-expression": "--cron",
    "--cron-timezone": "--tz",
    "--workspace-path": "--workspace",
    "--clear-trigger": "--clear=trigger",
}
_MODES = {"once": (), "scheduled": ("--at", "--in"), "recurring": ("--every", "--cron")}
_TIMING = ("cronExpression", "runAt")
_SCHEDULES = ("cron", "at", "every", "once")


def translate(words: list[str]) -> list[list[str]]:
    """The commands to run, in order. There are two when a payload both edits and enables."""
    end = words.index("--") if "--" in words else len(words)
    words, literal = [_flag(word) for word in words[:end]], words[end:]
    group = words[0] if words else ""
    if group in COMMANDS:
        leaf = words[1] if words[1:] else "--help"
        if leaf not in COMMANDS[group] and leaf not in ("-h", "--help"):
            hint = did_you_mean(leaf, list(COMMANDS[group]))
            raise UsageError(f"`wakeful {group}` has no command {leaf!r}.{hint}", "unknown_command")
        words = ["task", COMMANDS[group].get(leaf, leaf), *words[2:]]
        if group == "schedule" and (payload := _take(words, "--payload")) is not None:
            return _from_payload(words, payload)
        if (group, leaf) == ("schedule", "enable") and _names_one(arguments := words[2:] + literal):
            words[1] = _enabling(_look_up(arguments[-1]), [])
        if group == "cron":
            _from_cron(words)
    if words[:1] == ["task"]:
        _from_my_agents(words)
    return [words + literal]


def _flag(word: str) -> str:
    flag, equals, value = word.partition("=")
    if not re.fullmatch(r"--[a-z][A-Za-z-]*", flag):
        return word
    flag = re.sub("[A-Z]", lambda letter: f"-{letter[0].lower()}", flag)
    return _FLAGS.get(flag, flag) + equals + value


def _take(words: list[str], flag: str) -> str | None:
    """Remove a flag from the words, and give its value."""
    for place, word in enumerate(words):
        if word.startswith(f"{flag}="):
            return words.pop(place).partition("=")[2]
        if word == flag:
            if place + 1 == len(words):
                raise UsageError(f"{flag} needs a value.")
            del words[place]
            return words.pop(place)
    return None


def _from_cron(words: list[str]) -> None:
    if (expression := _take(words, "--schedule")) is not None:
        words.append(f"--cron={expression}")
    if (every := _take(words, "--every")) is not None:
        words.append(f"--every={every}{'m' if every.isdecimal() else ''}")
    if words[1] == "add" and (name := _take(words, "--name")) is not None:
        words.insert(2, name)


def _from_my_agents(words: list[str]) -> None:
    if (minutes := _take(words, "--interval-minutes")) is not None:
        if not minutes.isdecimal():
            raise UsageError("--intervalMinutes takes a whole number.")
        words.append(f"--every={minutes}m")
    if (mode := _take(words, "--execution-mode")) is not None:
        _apply_mode(words, mode)
    mode, session = _take(words, "--run-mode"), _take(words, "--preselected-session-id")
    if mode not in (None, "single-session", *(() if session else ("new-session",))):
        raise UsageError("--runMode is new-session, or single-session with or without a session.")
    if mode or session:
        words.append(f"--session={session or str(mode).removesuffix('-session')}")
    if (named := _take(words, "--workspace-id")) is not None:
        folder = _take(words, "--workspace") or named
        if _as_agent_id(named) != _as_agent_id(folder):
            raise UsageError("--workspaceId and --workspacePath name different folders.")
        words.append(f"--workspace={folder}")


def _as_agent_id(name: str) -> str:
    from wakeful.domain.ids import agent_id_of

    return name if name.startswith("agent_") else agent_id_of(os.path.realpath(name))


def _apply_mode(words: list[str], mode: str) -> None:
    if mode not in _MODES:
        raise UsageError(f"--executionMode is one of {', '.join(_MODES)}.")
    given = {word.partition("=")[0] for word in words} & set().union(*_MODES.values())
    if not given <= set(_MODES[mode]) or (_MODES[mode] and not given):
        fits = " or ".join(_MODES[mode]) or "no schedule flag"
        raise UsageError(f"--executionMode {mode} goes with {fits}.", "schedule_conflict")
    if mode == "once":
        words.append("--once")


def _from_payload(words: list[str], text: str) -> list[list[str]]:
    from wakeful.taskfiles.importers.yachiyo import CHOICES, KEYS

    payload = _parse_payload(text, KEYS)
    task, enabled, adding = payload.get("id"), payload.get("enabled"), words[1] == "add"
    flags = _payload_flags(payload, adding=adding)
    if adding == (task is not None):
        raise UsageError("A payload has an `id` to update, and none to add.")
    if adding and enabled is False:
        return [["task", "create-direct", *flags, *words[2:]]]
    if adding:
        name = _take(flags, "--name")
        return [[*words, *flags, *(["--", name] if name else [])]]
    flags += [f"--clear={ours}" for key, ours in CHOICES.items() if payload.get(key, "") is None]
    is_retimed = any(payload.get(key) is not None for key in _TIMING)
    if not is_retimed and (cleared := {CHOICES[key] for key in _TIMING if key in payload}):
        _require_schedule_left(_look_up(str(task)), cleared)
    edit = [[*words, str(task), *flags]] if flags or enabled is None else []
    if enabled is None:
        return edit
    verb = _enabling(_look_up(str(task)), flags) if enabled else "stop"
    return [*edit, ["task", verb, str(task), *([] if edit else words[2:])]]


def _names_one(arguments: list[str]) -> bool:
    return arguments[:-1] == ["--"] or (len(arguments) == 1 and not arguments[0].startswith("-"))


def _look_up(task: str) -> Data:
    return dict(client.request(load_commands()["task get"], {"id": task})["task"])


def _enabling(task: Data, flags: list[str]) -> str:
    """The command that enables a task. A one-off that has ended needs `rerun`, not `start`.

    `rerun` fires at once, so a task that has run gets it only with a future time, maybe in `flags`.
    """
    from datetime import UTC, datetime

    from wakeful.domain.times import parse_time

    if task["status"] not in ("done", "blocked") or not (task["at"] or task["once"]):
        return "start"
    at, now = _take([*flags], "--at") or task["at"], datetime.now(UTC)
    is_ahead = _take([*flags], "--cron") or (at and parse_time(at, task["tz"], now) > now)
    return "rerun" if is_ahead or not task["executions"] else "start"


def _require_schedule_left(task: Data, cleared: set[str]) -> None:
    events = [it.key for it in load_commands()["task add"].options if it.event]
    if not any(task[key] for key in (*_SCHEDULES, *events) if key not in cleared):
        raise UsageError(
            "That would leave the task with no schedule, so it would never fire. Give "
            "cronExpression or runAt, or stop it with `wakeful schedule disable`.",
            "schedule_conflict",
        )


def _parse_payload(text: str, known: list[str]) -> dict[str, Any]:
    try:
        payload = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"--payload is not JSON: {error}.") from None
    if not isinstance(payload, dict):
        raise UsageError("--payload must be a JSON object.")
    for key in payload.keys() - known:
        raise UsageError(f"A payload has no key {key!r}.{did_you_mean(key, known)}")
    return payload


def _payload_flags(payload: dict[str, Any], *, adding: bool) -> list[str]:
    """The payload as flags. What `import` would drop with a warning is refused here."""
    from wakeful.taskfiles.importers.job import Job
    from wakeful.taskfiles.importers.yachiyo import read_payload

    job = Job("", "--payload")
    with job.or_skipped():
        read_payload(job, payload, is_whole=adding)
    if error := job.refusal:
        raise UsageError(
            error.message, error.code if error.code == "schedule_conflict" else "usage"
        )
    if job.losses:
        raise UsageError(" ".join(job.losses))
    return [
        f"{_flag(f'--{key}')}={','.join(value) if isinstance(value, list) else value}"
        for key, value in job.choices.items()
    ]
