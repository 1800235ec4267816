"""Reading a task file into the fields of `task add`. It loads YAML, so import it lazily.

Only the shapes of the values are checked here. Each refusal starts with `path:line:`.
"""

import json
import os
import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import ValidationError

from wakeful.domain.choices import TaskChoices, flag, option_at_fault
from wakeful.domain.cleaning import clean_label
from wakeful.domain.spec import OPTIONS, rivals
from wakeful.domain.types import Short
from wakeful.errors import WakefulError, as_message, did_you_mean, msg
from wakeful.taskfiles.finding import require_small
from wakeful.taskfiles.front_matter import Malformed, Setting, Value, split

OWN_KEYS = ("enabled", "outsider", "confined")
"""The keys of a file that are not flags of `task add`."""
UNFILLED = "unfilled"
"""Marks a saved template that still has placeholders."""
_INCLUDES = {"prompt_file": "prompt", "trigger_file": "trigger"}
_COMMANDS = ("script", "verify", "watch_command")
# Keys that other schedulers' files have. The nearest spelling would mislead.
_INSTEAD = {
    "schedule": "Write cron, every or at.",
    "interval": "Write every.",
    "timezone": "Write tz.",
    "zone": "Write tz.",
    "title": "Write name.",
    "description": "Write it as a comment, after `# `.",
    "command": "Write script.",
    "cwd": "Write workspace.",
    "channel": "Write deliver.",
    "disabled": "Write `enabled: false`.",
    "paused": "Write `enabled: false`.",
}


class FileChoices(TaskChoices):
    name: Short
    enabled: bool = True
    outsider: bool = False
    confined: bool = False


@dataclass(frozen=True)
class TaskFile:
    path: str
    choices: FileChoices
    lines: dict[str, int]
    included: list[str]
    """The files that its prompt-file and trigger-file name."""

    @property
    def fields(self) -> dict[str, Any]:
        given = self.choices.model_fields_set.difference(OWN_KEYS)
        return {name: getattr(self.choices, name) for name in given}

    def located(self, error: WakefulError) -> WakefulError:
        """The error, with this file's path and the line of the key at fault."""
        name = option_at_fault(error)
        # The file may give that option by another of its kind, as `in` gives `at`.
        kinds = (rivals("schedule"), rivals("check"))
        keys = [name, *(it for kind in kinds if name in kind for it in kind)]
        line = next((self.lines[it] for it in keys if it in self.lines), 1)
        said = as_message(error.message)
        why = msg(said.template.replace(", or remove it with --clear {name}", ""), **said.params)
        return _refusal(self.path, line, why, error.code)


def read_task_file(text: str, path: str, include: Callable[[str], str] | None = None) -> TaskFile:
    """`include` gives the text of a file that this one names. Without it, none may be named."""
    require_small(path, text)
    try:
        parts = split(text)
    except Malformed as error:
        raise _refusal(path, error.line, error.why) from None
    if parts is None:
        why = msg("It has no front matter. Start it with ---, `key: value` lines, and --- again.")
        raise _refusal(path, 1, why, "not_a_task_file")
    return task_file_of(*parts, path, include)


def task_file_of(
    settings: Iterable[Setting], body: str, path: str, include: Callable[[str], str] | None = None
) -> TaskFile:
    folder, stem = os.path.split(os.path.splitext(path)[0])
    fields: dict[str, Any] = {"name": stem} | ({"prompt": body} if body.strip() else {})
    lines: dict[str, int] = {}
    included = []
    for setting in settings:
        try:
            key = _key_of(setting)
            name = _INCLUDES.get(key, key)
            if name in lines:
                raise _invalid(
                    msg(
                        "{key} is already given on line {line}. Keep one.",
                        key=setting.key,
                        line=lines[name],
                    )
                )
            if setting.value is None:
                continue
            if name == "prompt" and name in fields:
                raise _invalid(
                    msg("The body is the prompt already. Remove it, or {key}.", key=setting.key)
                )
            if name in ("script", "message") and body.strip():
                raise WakefulError(
                    "action_conflict",
                    "The body is a prompt, so there can be no {name}. Keep one of the two. Notes "
                    "go above it, after `# `.",
                    name=name,
                )
            lines[name] = setting.line
            if key in _INCLUDES:
                if include is None:
                    raise _invalid(
                        msg(
                            "{key} cannot be read here. Write it out as {name}.",
                            key=setting.key,
                            name=name,
                        )
                    )
                included.append(_path(_text(setting.value), folder))
                fields[name] = include(included[-1])
            else:
                fields[name] = _shaped(name, setting.value, folder)
        except WakefulError as error:
            raise _refusal(path, setting.line, error.message, error.code) from None
    return TaskFile(path, _validated(fields, lines, path), lines, included)


def _key_of(setting: Setting) -> str:
    if setting.key == UNFILLED:
        raise _invalid("Replace each {{parameter}} that this line names, and then remove it.")
    if (name := _field_named(setting.key)) is None:
        known = sorted({flag(name)[2:] for name in _spellings().values()})
        instead = _INSTEAD.get(_folded(setting.key))
        hint = f" {instead}" if instead else did_you_mean(setting.key[:100].lower(), known)
        hint = hint or " The keys are the flags of `wakeful task add`."
        raise _invalid(msg("There is no key {key!r}.{hint}", key=setting.key[:100], hint=hint))
    if _is_cut(name, setting):
        raise _invalid(
            msg(
                "YAML drops everything from the # on. If it belongs to {key}, put the value in "
                "'single quotes'. If it is a comment, give it a line of its own.",
                key=setting.key,
            )
        )
    return name


def _is_cut(name: str, setting: Setting) -> bool:
    """Whether what YAML took for a comment was probably meant as part of the value."""
    if name in _COMMANDS and setting.comment and isinstance(setting.value, str):
        try:
            shlex.split(setting.value)
        except ValueError:  # The # is between the shell's quotes.
            return True
    is_word = re.search(r"^#[^\s#]", setting.comment, re.MULTILINE)
    return bool(is_word) and (name == "name" or (name in OPTIONS and OPTIONS[name].input.free_text))


def _field_named(key: str) -> str | None:
    return _spellings().get(_folded(key))


def _folded(key: str) -> str:
    return re.sub(r"[-_\s]", "", key).lower()


@cache
def _spellings() -> dict[str, str]:
    names = [name for name in (*FileChoices.model_fields, *_INCLUDES) if name != "origin"]
    return {_folded(flag(name)): name for name in names} | {_folded(name): name for name in names}


@cache
def _kinds() -> dict[str, str]:
    """Each field's style on the command line, or else its JSON type."""
    kinds = {}
    for name, field in FileChoices.model_json_schema(by_alias=False)["properties"].items():
        shape, style = field.get("anyOf", [field])[0], field.get("x-cli", {}).get("style")
        kind = "enum" if "enum" in shape else shape.get("type")
        kinds[name] = style if style in ("path", "paths", "repo") else kind
    return kinds


def _shaped(name: str, value: Value, folder: str) -> object:
    if name == "trigger":
        return _trigger(value)
    match _kinds()[name]:
        case "array" if OPTIONS[name].commas and isinstance(value, str):
            return [word.strip() for word in value.split(",") if word.strip()]
        case "array":
            return _texts(value, ": " if name == "watch_header" else None)
        case "paths":
            return [_path(it, folder) for it in _texts(value)]
        case "object" if isinstance(value, dict):
            return {key: _text(it) for key, it in value.items()}
        case "object":
            if not all("=" in pair for pair in _texts(value)):
                raise _invalid("Write each variable as NAME: value, or as NAME=value.")
            return dict(pair.split("=", 1) for pair in _texts(value))
        case "path" if name != "workspace" or not re.fullmatch(r"agent_[0-9a-f]{12}", str(value)):
            return _path(_text(value), folder)
        case "repo" if ":" not in _text(value).partition("/")[0]:
            return _path(_text(value), folder)
        case "enum":
            return _text(value).lower()
    return _text(value)


def _text(value: Value) -> str:
    if not isinstance(value, str):
        raise _invalid("YAML reads a list or a mapping here. Put the text in 'single quotes'.")
    return value


def _texts(value: Value, pairs_joined_by: str | None = None) -> list[str]:
    if isinstance(value, dict) and pairs_joined_by:
        return [f"{key}{pairs_joined_by}{_text(it)}" for key, it in value.items()]
    if isinstance(value, list):
        return [text for item in value for text in _texts(item, pairs_joined_by)]
    return [_text(value)]


def _path(path: str, folder: str) -> str:
    if not path or "\0" in path:
        raise WakefulError("path_invalid", "Give a path, or leave the key out.")
    if path.startswith("$"):
        raise WakefulError(
            "path_invalid", "Variables are not expanded in a path. For $HOME, write ~."
        )
    return os.path.normpath(os.path.join(folder, os.path.expanduser(path)))


def _trigger(value: Value) -> str:
    """The trigger as JSON. Values are read as text, so its one number is converted here."""
    if isinstance(value, str):
        return value
    trigger: Any = value
    detector = trigger.get("detector") if isinstance(trigger, dict) else None
    if isinstance(detector, dict) and re.fullmatch(r"[0-9]{1,9}", str(detector.get("timeoutMs"))):
        detector["timeoutMs"] = int(detector["timeoutMs"])
    return json.dumps(trigger)


def _validated(fields: dict[str, Any], lines: dict[str, int], path: str) -> FileChoices:
    try:
        return FileChoices.model_validate(fields | {"name": clean_label(fields["name"], "name")})
    except WakefulError as error:
        raise _refusal(path, lines.get("name", 1), error.message, error.code) from None
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
    name = _field_named(str(fault["loc"][0])) or ""
    cause = fault.get("ctx", {}).get("error")
    if not isinstance(cause, WakefulError):
        cause = _invalid(f"{fault['msg']}.")
    why = msg("Bad {where}: {why}", where=flag(name)[2:], why=cause.message)
    raise _refusal(path, lines.get(name, 1), why, cause.code)


def _invalid(why: str) -> WakefulError:
    return WakefulError("task_file_invalid", why)


def _refusal(path: str, line: int, why: str, code: str = "task_file_invalid") -> WakefulError:
    return WakefulError(code, "{path}:{line}: {why}", path=path, line=line, why=why)
