"""The arguments of the `propose_task` tool, and reading them into fields of `task add`."""

import os
import re
from dataclasses import dataclass
from typing import Any

from pydantic.alias_generators import to_camel

from wakeful.errors import WakefulError, did_you_mean


def _field(description: str, kind: str = "string", **more: Any) -> dict[str, Any]:
    items = {"items": {"type": "string"}} if kind == "array" else {}
    return {"type": kind, "description": description, **items, **more}


def _same(*keys: str) -> dict[str, str]:
    return {key: key for key in keys}


# Fields of `task add` that exclude each other are offered as a choice and its value. Offered one by
# one, a small model fills in several, or none. It also takes "every" for "every day".
_ACTIONS = {"agent": "prompt", "remind": "message", "run": "script"}
_SCHEDULES = {"daily": "cron", "interval": "every"} | _same(
    "in", "at", "cron", "onFile", "afterTask", "onWebhook", "byHand"
)
_WATCHES = _same("watchUrl", "watchFeed", "watchFile", "watchGit", "watchCommand")
_CHOICES = {
    ("action", "text"): _ACTIONS,
    ("schedule", "when"): _SCHEDULES,
    ("watch", "target"): _WATCHES,
}
_DAILY = re.compile(r"(?:(?P<days>[a-z,-]+) )?(?P<hour>\d\d?):(?P<minute>\d\d)", re.IGNORECASE)
_OFFERED = {
    "name": _field("A short name."),
    "whenWords": _field("The person's own words that say when it runs, copied exactly."),
    "schedule": _field(
        "daily repeats at a time of day. in and at run once.", enum=list(_SCHEDULES)
    ),
    "when": _field(
        "daily: 06:15, mon-fri 17:00. interval, in: 15m, 2h. at: tomorrow 14:00, 2030-05-17 14:00. "
        "cron: minute hour day month weekday. onFile: a glob. afterTask: a task's name."
    ),
    "action": _field(
        "agent: an AI works. remind: a reminder. run: a shell command.", enum=list(_ACTIONS)
    ),
    "text": _field("The agent's whole instructions, the reminder, or the command."),
    "workspace": _field("The folder to work in, if the person names one."),
    "watch": _field("Only if it is to act when something has changed.", enum=list(_WATCHES)),
    "target": _field("The address, glob, repository or command to watch."),
    "select": _field("The part of a watched page, as a CSS selector."),
    "tz": _field("An IANA zone, if the person names a place for the time. Quote it in whenWords."),
    "startAt": _field("The first date and time of an interval, as for every other Friday at 9."),
    "activeHours": _field("Keep an interval within these hours, as 09:00-17:00."),
    "deliver": _field("Channels for the results, if the person names any.", "array"),
    "deliverWords": _field("The person's own words that say where results go, if any."),
    "deliverWhen": _field("Which results to send.", enum=["always", "failure", "change"]),
    "hold": _field("always, if the person wants to approve results.", enum=["never", "always"]),
    "session": _field("single, if runs must remember each other.", enum=["new", "single"]),
    "endWords": _field("The person's own words that say when it ends for good, if any."),
    "deadline": _field("End for good at this date and time."),
    "maxExecutions": _field("End after this many runs.", "integer"),
    "aiCanExit": _field("End once the agent finds that the aim is met.", "boolean"),
    "skills": _field("Skills to follow, from those listed.", "array"),
    "secrets": _field("Stored secrets that the person names.", "array"),
    "allowRead": _field("Paths outside the workspace that the person says to read.", "array"),
    "allowWrite": _field("Folders outside the workspace that the person says to change.", "array"),
    "readOnly": _field("The person says that it must change nothing.", "boolean"),
}
PARAMETERS = {"type": "object", "properties": _OFFERED, "required": list(_OFFERED)[:6]}
_SWITCHES = ("onWebhook", "byHand")
_FIELDS = _OFFERED | {
    key: _field("", "boolean" if key in _SWITCHES else "string")
    for keys in _CHOICES.values()
    for key in keys.values()
}
PATHS = ("workspace", "watchFile", "onFile", "watchGit", "allowRead", "allowWrite")
# These characters could make a terminal show other text than what would run.
_HIDING = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f]"
)


@dataclass(frozen=True)
class Proposal:
    fields: dict[str, Any]
    """The input of `task add`."""
    when_words: str
    end_words: str
    deliver_words: str
    by_hand: bool


def read_proposal(arguments: dict[str, Any], folder: str) -> Proposal:
    # Models send null, "" and false for what they mean to leave out.
    given = {_key(key): value for key, value in arguments.items() if value}
    for (choice, holder), keys in _CHOICES.items():
        if choice in given:
            chosen, value = _value(choice, given.pop(choice), folder), given.pop(holder, None)
            if (key := keys[chosen]) not in _SWITCHES and not value:
                raise WakefulError(
                    "input_invalid",
                    "The {choice} {chosen} needs `{holder}`.",
                    choice=choice,
                    chosen=chosen,
                    holder=holder,
                )
            value = _cron_of(str(value)) if chosen == "daily" else value
            given[key] = key in _SWITCHES or value
        elif holder in given:
            raise WakefulError(
                "input_invalid", "`{holder}` needs `{choice}`.", holder=holder, choice=choice
            )
    fields = {key: _value(key, value, folder) for key, value in given.items()}
    if fields.pop("readOnly", False) and "prompt" in fields:
        fields["permissionMode"] = "read-only"
    return Proposal(
        when_words=str(fields.pop("whenWords", "")),
        end_words=str(fields.pop("endWords", "")),
        deliver_words=str(fields.pop("deliverWords", "")),
        by_hand=bool(fields.pop("byHand", False)),
        fields=fields,
    )


def _cron_of(daily: str) -> str:
    if not (found := _DAILY.fullmatch(daily.strip())):
        raise WakefulError("input_invalid", "For daily, `when` is like 06:15 or mon,wed 17:00.")
    days = re.sub(r"(?<=\w{3})\w+", "", found["days"] or "*")  # Cron knows no "Monday".
    return f"{int(found['minute'])} {int(found['hour'])} * * {days}"


def _key(sent: str) -> str:
    if (key := to_camel(sent.replace("-", "_"))) not in _FIELDS:
        hint = did_you_mean(key, list(_OFFERED)) or " Leave it out: the person can add it later."
        raise WakefulError(
            "input_invalid", "You cannot propose {key!r}.{hint}", key=sent[:100], hint=hint
        )
    return key


def _value(key: str, value: Any, folder: str) -> Any:
    if _FIELDS[key]["type"] == "array":
        return [_text(key, it, folder) for it in (value if isinstance(value, list) else [value])]
    if value not in (allowed := _FIELDS[key].get("enum", [value])):
        raise WakefulError(
            "input_invalid", "{key} is one of {values}.", key=key, values=", ".join(allowed)
        )
    return _text(key, value, folder) if _FIELDS[key]["type"] == "string" else value


def _text(key: str, value: Any, folder: str) -> str:
    if not isinstance(value, str) or _HIDING.search(text := value.replace("\r\n", "\n")):
        raise WakefulError(
            "input_invalid", "{key} must be text, with no control characters.", key=key
        )
    is_address = key == "watchGit" and ":" in text.partition("/")[0]
    if key in PATHS and not is_address:
        return os.path.normpath(os.path.join(folder, os.path.expanduser(text.strip())))
    return text
