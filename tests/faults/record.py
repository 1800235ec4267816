"""What the host says that it did, beside what the witnesses saw."""

from dataclasses import dataclass
from datetime import datetime


@dataclass
class Record:
    blows: dict[str, int]
    setting: str
    first_slots: dict[str, int]
    detector: str
    horizon: float
    """Every slot up to this time must be over and accounted for."""
    intervals: dict[str, int]
    """Of the tasks that run at every slot, by id."""

    # The host's account.
    runs: list[dict]
    checked: list[list[int]]
    """The first second, last second and count of each row about the detector's slots."""
    deliveries: list[dict]

    # The witnesses'.
    signatures: list[list[str]]
    """Task, run, slot and events, as each run wrote them."""
    overlaps: list[str]
    """The runs that began while a process of another, which they must wait for, was alive."""
    met_the_model: list[str]
    acknowledged: list[str]
    received: list[list[str]]
    """Delivery id, kind and run id."""
    processes_left: list[str]


def succeeded(row):
    return (row["result"] or {}).get("status") == "success"


def seconds(instant):
    return datetime.fromisoformat(instant).timestamp()
