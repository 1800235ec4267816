"""What a model may propose: the part of `task add` that plain words can call for."""

import os
import re
from dataclasses import dataclass
from typing import Any

from pydantic.alias_generators import to_camel

from wakeful.errors import WakefulError, did_you_mean


def _field(description: str, kind: str = "string", **more: Any) -> dict[str, Any]:
    items = {"items": {"type": "string"}} if kind == "array" else {}
    return {"type": kind, "description": description, **items, **more}


# Fields of `task add` that exclude each other are offered as a choice and its value. Offered one by
# one, a small model fills in several, or none.
_CHOICES = {
    ("action", "text"): ["prompt", "message", "script"],
    ("schedule", "when"): [
        "cron",
        "every",
        "at",
        "in",
        "onFile",
        "afterTask",
        "onWebhook",
        "byHand",
    ],
    ("watch", "target"): ["watchUrl", "watchFeed", "watchFile", "watchGit", "watchCommand"],
}
_ACTIONS, _SCHEDULES, _WATCHES = _CHOICES.values()
_OFFERED = {
    "name": _field("A short name."),
    "whenWords": _field("The person's own words that say when it runs, copied exactly."),
    "schedule": _field(
        "cron repeats at a time of day, every at an interval. at and in run once.", enum=_SCHEDULES
    ),
    "when": _field(
        "For cron: minute hour day month weekday. For every and in: 15m, 2h. For at: tomorrow "
        "14:00, 2030-05-17 14:00. For onFile: a glob. For afterTask: a task's name. Else empty."
    ),
    "action": _field(
        "prompt: an agent works. message: a reminder. script: a command.", enum=_ACTIONS
    ),
    "text": _field("The agent's whole instructions, the reminder, or the command."),
    "workspace": _field("The folder to work in, if the person names one."),
    "watch": _field("Only if it is to act when something has changed.", enum=_WATCHES),
    "target": _field("The address, glob, repository or command to watch."),
    "select": _field("The part of a watched page, as a CSS selector."),
    "tz": _field("An IANA zone, if the person names a place for the time."),
    "activeHours": _field("Keep `every` within these hours, as 09:00-17:00."),
    "deliver": _field("Channels for the results, if the person names any.", "array"),
    "deliverWhen": _field("Which results to send.", enum=["always", "failure", "change"]),
    "hold": _field("always, if the person wants to approve results.", enum=["never", "always"]),
    "session": _field("single, if runs must remember each other.", enum=["new", "single"]),
    "endWords": _field("The person's own words that say when it ends for good, if any."),
    "deadline": _field("End for good at this date and time."),
    "maxExecutions": _field("End after this many runs.", "integer"),
    "aiCanExit": _field("End once the agent finds that the aim is met.", "boolean"),
    "skills": _field("Skills to follow, from those listed.", "array"),
    "secrets": _field("Stored secrets that the person names.", "array"),
    "allowWrite": _field("Folders outside the workspace that the person says to change.", "array"),
    "readOnly": _field("The person says that it must change nothing.", "boolean"),
}
PARAMETERS = {"type": "object", "properties": _OFFERED, "required": list(_OFFERED)[:6]}
_SWITCHES = ("onWebhook", "byHand")
_FIELDS = _OFFERED | {
    key: _field("", "boolean" if key in _SWITCHES else "string")
    for keys in _CHOICES.values()
    for key in keys
}
PATHS = ("workspace", "watchFile", "onFile", "watchGit", "allowWrite")
# With these, what a person reads on a terminal is not what would run.
_HIDING = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f]"
)


@dataclass(frozen=True)
class Proposal:
    fields: dict[str, Any]
    """Those of `task add`."""
    when_words: str
    end_words: str
    by_hand: bool


def read_proposal(arguments: dict[str, Any], folder: str) -> Proposal:
    # Models send null, "" and false for what they mean to leave out.
    given = {_key(key): value for key, value in arguments.items() if value}
    for choice, holder in _CHOICES:
        if choice in given:
            key, value = _value(choice, given.pop(choice), folder), given.pop(holder, None)
            if not value and key not in _SWITCHES:
                raise WakefulError("input_invalid", f"The {choice} {key} needs `{holder}`.")
            given[key] = key in _SWITCHES or value
        elif holder in given:
            raise WakefulError("input_invalid", f"`{holder}` needs `{choice}`.")
    fields = {key: _value(key, value, folder) for key, value in given.items()}
    if fields.pop("readOnly", False) and "prompt" in fields:
        fields["permissionMode"] = "read-only"
    return Proposal(
        when_words=str(fields.pop("whenWords", "")),
        end_words=str(fields.pop("endWords", "")),
        by_hand=bool(fields.pop("byHand", False)),
        fields=fields,
    )


def _key(sent: str) -> str:
    if (key := to_camel(sent.replace("-", "_"))) not in _FIELDS:
        hint = did_you_mean(key, list(_OFFERED)) or " Leave it out: the person can add it later."
        raise WakefulError("input_invalid", f"You cannot propose {sent[:100]!r}.{hint}")
    return key


def _value(key: str, value: Any, folder: str) -> Any:
    if _FIELDS[key]["type"] == "array":
        return [_text(key, it, folder) for it in (value if isinstance(value, list) else [value])]
    if value not in (allowed := _FIELDS[key].get("enum", [value])):
        raise WakefulError("input_invalid", f"{key} is one of {', '.join(allowed)}.")
    return _text(key, value, folder) if _FIELDS[key]["type"] == "string" else value


def _text(key: str, value: Any, folder: str) -> str:
    if not isinstance(value, str) or _HIDING.search(text := value.replace("\r\n", "\n")):
        raise WakefulError("input_invalid", f"{key} must be text, with no control characters.")
    is_address = key == "watchGit" and ":" in text.partition("/")[0]
    if key in PATHS and not is_address:
        return os.path.normpath(os.path.join(folder, os.path.expanduser(text.strip())))
    return text
