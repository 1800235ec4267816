"""One measured quantity, of which less is better, and its goal."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str
    wakeful: Sequence[float]
    hermes: Sequence[float] = ()
    times_less: float | None = None
    """A goal for the ratio of the medians."""
    at_most: float | None = None
    """Or a goal for Wakeful's median alone."""

    @property
    def ratio(self):
        return median(self.hermes) / median(self.wakeful) if self.hermes else None

    @property
    def met(self):
        if self.times_less:
            return self.ratio >= self.times_less
        return median(self.wakeful) <= self.at_most
