"""One measured quantity and its goal."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str
    wakeful: Sequence[float]
    peers: Mapping[str, Sequence[float]] = field(default_factory=dict)
    times_less: float | None = None
    """A goal for the ratio of the best peer's median to Wakeful's."""
    at_most: float | None = None
    at_least: float | None = None
    """Goals for Wakeful's median."""

    @classmethod
    def of(cls, name, unit, samples, **goals):
        """From the samples of each product, by its name."""
        peers = dict(samples)
        return cls(name, unit, peers.pop("Wakeful"), peers, **goals)

    @property
    def ratio(self):
        return min(map(median, self.peers.values())) / median(self.wakeful) if self.peers else None

    @property
    def met(self):
        return (
            (self.times_less is None or self.ratio >= self.times_less)
            and (self.at_most is None or median(self.wakeful) <= self.at_most)
            and (self.at_least is None or median(self.wakeful) >= self.at_least)
        )


def p99(samples):
    return sorted(samples)[math.ceil(len(samples) * 0.99) - 1]
