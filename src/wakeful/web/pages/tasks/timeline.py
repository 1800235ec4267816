"""Where each of a task's marks goes on the drawing of its timeline."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from wakeful.domain.mark import Mark
from wakeful.domain.times import format_time
from wakeful.operations.timeline import Timeline

LANES = ("runs", "checks", "gaps", "downtime")
_NARROWEST = 0.8
_SHORTEST = timedelta(minutes=1)


@dataclass(frozen=True)
class Shape:
    mark: Mark
    x: float
    width: float
    """Both are percentages."""
    moment: str | None
    """The time to explain. None for a run that no slot asked for."""


def draw(timeline: Timeline) -> dict[str, list[Shape]]:
    """The lanes that have anything in them, and always that of runs."""
    span = max(timeline.until - timeline.since, _SHORTEST)
    since = timeline.until - span

    def place(moment: datetime) -> float:
        return min(max((moment - since) / span, 0), 1) * (100 - _NARROWEST)

    lanes: dict[str, list[Shape]] = {name: [] for name in LANES}
    # Bad news is drawn last, so that a crowd of successes cannot cover it.
    for mark in sorted(timeline.items, key=lambda it: (_is_bad(it), it.at)):
        if (end := mark.through or mark.at) >= since:
            x, width = place(mark.at), place(end) - place(mark.at) + _NARROWEST
            moment = mark.at + (end - mark.at) / 2 if mark.kind == "downtime" else mark.at
            asked = format_time(moment) if mark.is_slot else None
            lanes[_lane(mark)].append(Shape(mark, round(x, 2), round(width, 2), asked))
    return {name: shapes for name, shapes in lanes.items() if shapes or name == "runs"}


def _is_bad(mark: Mark) -> bool:
    return mark.outcome in ("failed", "failure", "blocked", "error", "missed")


def _lane(mark: Mark) -> str:
    if mark.outcome in ("missed", "skipped"):
        return "gaps"
    return {"run": "runs", "check": "checks", "downtime": "downtime"}[mark.kind]
