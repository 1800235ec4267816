"""Watches that the host runs itself: they are light, and their programs need its supervision."""

from abc import ABC, abstractmethod

from wakeful.activation.check import Check
from wakeful.activation.compare import Finding
from wakeful.activation.memory import Memory
from wakeful.activation.watcher import Kind, Text
from wakeful.domain.trigger import Watch
from wakeful.processes.scope import Supervisor


class LocalWatcher(Kind, ABC):
    def __init__(self, supervisor: Supervisor) -> None:
        self.supervisor = supervisor

    @abstractmethod
    async def look(self, watch: Watch, check: Check, memory: Memory) -> Text | Finding:
        """A Finding's state and data are stored as they are, so they must be masked already."""
