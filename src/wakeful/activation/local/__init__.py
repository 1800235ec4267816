"""Watches that run in the host: they import little, and the host supervises their programs."""

from abc import ABC, abstractmethod

from wakeful.activation.baselines import BaselineStore
from wakeful.activation.check import Check
from wakeful.activation.compare import Finding
from wakeful.activation.watcher import Text, WatchKind
from wakeful.domain.trigger import Watch
from wakeful.processes.scope import Supervisor


class LocalWatcher(WatchKind, ABC):
    def __init__(self, supervisor: Supervisor) -> None:
        self.supervisor = supervisor

    @abstractmethod
    async def look(self, watch: Watch, check: Check, store: BaselineStore) -> Text | Finding:
        """A Finding's state and data are stored as they are, so they must be masked already."""
