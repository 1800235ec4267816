"""The choices about what wakes a task besides the clock: a detector, a watch, or events."""

from typing import Any

from wakeful.domain.flags import flag, only_one, unusable
from wakeful.domain.spec import TaskSpec
from wakeful.domain.trigger import Watch
from wakeful.errors import WakefulError

_KINDS = ("url", "feed", "file", "git", "command")
WATCH_FIELDS = ("watch", *(f"watch_{kind}" for kind in _KINDS))
DETAILS = {"select": "select", "watch_header": "headers"}


def resolve_source(given: dict[str, Any], base: TaskSpec, cleared: set[str]) -> None:
    """Turn the flags in `given` into a spec's `trigger` and `watch`. A new one replaces the old."""
    only_one(("trigger", *WATCH_FIELDS), given, "activation_conflict", "detector or watch")
    watch = None if "watch" in cleared else base.watch
    if "trigger" in given:
        watch, given["trigger"] = None, None if given["trigger"].is_always else given["trigger"]
    for name in given.keys() & WATCH_FIELDS:
        if "watch" in cleared:
            raise WakefulError(
                "option_conflict", "{option} is both set and cleared.", option=flag(name)
            )
        kind, target = name.removeprefix("watch_"), given.pop(name).strip()
        if name == "watch":
            kind, _, target = target.partition(":")
        # The same page keeps its selector and headers. Another must not be sent those secrets.
        same = watch is not None and (watch.kind, watch.target) == (kind, target)
        watch, given["trigger"] = watch if same else Watch(kind=kind, target=target), None
    for name, field in DETAILS.items():
        default = Watch.model_fields[field].default
        if watch is not None and (name in given or name in cleared):
            watch = watch.model_copy(update={field: given.pop(name, default)})
        elif name in given:
            raise unusable(name, "The task has no watch")
    given["watch"] = watch


def check_waking(spec: TaskSpec) -> None:
    if spec.when is not None and spec.after_task is None:
        raise unusable("when", "The task follows no other")
    if spec.source is not None and spec.missed == "all":
        raise unusable("missed", "One check covers all the time since the last")
