"""The form's fields: one for each flag of `task add`, named as that flag is."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from pydantic.alias_generators import to_snake

from wakeful.domain.flags import flag
from wakeful.domain.types import choice_words
from wakeful.operations.catalog import OPERATIONS

Kind = Literal["text", "number", "moment", "lines", "pairs", "switch", "choice"]

ACTIONS = ("prompt", "script", "message")
SCHEDULES = ("at", "in", "once", "every", "cron")
SOURCES = (*(f"watch-{it}" for it in ("url", "feed", "file", "git", "command")), "trigger", "watch")
MOMENTS = ("at", "start-at", "deadline")
_REPEATING = ("daily", "every", "cron")
_KINDS: dict[str, Kind] = {
    "integer": "number",
    "array": "lines",
    "object": "pairs",
    "boolean": "switch",
}

# A field that belongs to some answers of a question counts only while one of those is picked.
SHOWN_FOR: dict[str, tuple[str, tuple[str, ...]]] = {
    **{name: ("action", (name,)) for name in ACTIONS},
    **dict.fromkeys(("at", "in", "once"), ("schedule", ("once",))),
    **dict.fromkeys(("every", "start-at"), ("schedule", ("every",))),
    "cron": ("schedule", ("cron",)),
    "active-hours": ("schedule", _REPEATING),
    **dict.fromkeys(("missed", "grace", "jitter"), ("schedule", ("once", *_REPEATING))),
    **{name: ("activation", (name,)) for name in SOURCES},
    "select": ("activation", ("watch-url", "watch")),
    "watch-header": ("activation", ("watch-url", "watch-feed", "watch")),
    "session": ("routing", ("existing",)),
    "workspace": ("place", ("folder",)),
    "deliver": ("audience", ("chosen",)),
    **dict.fromkeys(("review-via", "draft-expiry"), ("hold", ("always", "on-change"))),
}
_PLACED = {
    *SHOWN_FOR,
    *("name", "tz", "on-webhook", "on-file", "after-task", "when"),
    *("deadline", "max-executions", "ai-can-exit", "deliver-when", "hold"),
}


@dataclass(frozen=True)
class Field:
    name: str
    key: str
    """Its key in the operation's input."""
    kind: Kind
    help: str
    choices: dict[str, str]
    style: str | None

    @property
    def label(self) -> str:
        return self.name.replace("-", " ").capitalize().replace("Mcp", "MCP")


@cache
def fields() -> dict[str, Field]:
    declared = next(it for it in OPERATIONS if it.name == "task add").fields()
    found = [_field(key, schema) for key, schema in declared.items() if key != "idempotencyKey"]
    return {field.name: field for field in found}


def long_tail() -> list[Field]:
    """Those with no place of their own in the form, so that a new flag appears by itself."""
    return [field for name, field in fields().items() if name not in _PLACED]


def name_of(key: str) -> str:
    return flag(to_snake(key))[2:]


def _field(key: str, schema: dict[str, Any]) -> Field:
    name, choices = name_of(key), {it: it for it in choice_words(schema)}
    kind = "text" if name == "trigger" else _KINDS.get(schema.get("type", ""), "text")
    kind = "choice" if choices else "moment" if name in MOMENTS else kind
    return Field(name, key, kind, schema["description"], choices, schema["x-cli"].get("style"))
