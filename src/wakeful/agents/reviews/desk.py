"""What both reviews' tools share: reading a call, the limit on changes, and their record."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

from wakeful.agents.reviews.news import Item
from wakeful.config.home import Home
from wakeful.config.masking import Masker
from wakeful.domain.review import REVIEWS, ReviewChange
from wakeful.domain.task import Task
from wakeful.errors import WakefulError
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.transaction import Reader, Transaction
from wakeful.runtimes.builtin.tools.catalog import Tool, ToolError, read_arguments, schema
from wakeful.runtimes.protocol import HostTool

T = TypeVar("T", bound=Tool)


@dataclass
class Desk(ABC):
    """All that one run of a review can reach."""

    home: Home
    ledger: Ledger
    now: Callable[[], datetime]
    mask: Masker
    task: Task
    run_id: str
    news: list[Item]

    @abstractmethod
    def tools(self) -> list[HostTool]: ...

    @abstractmethod
    def background(self, tx: Reader) -> str:
        """What it should know of earlier work, so as not to repeat it."""

    @property
    def profile(self) -> str:
        return self.task.spec.profile

    @property
    def most_changes(self) -> int:
        return REVIEWS[self.task.spec.review or ""].most_changes

    def offer(self, tool: type[T], handler: Callable[[T], Awaitable[str]]) -> HostTool:
        async def call(arguments: dict[str, Any]) -> str:
            try:
                given = read_arguments(tool, arguments)
            except ToolError as error:
                raise WakefulError("input_invalid", str(error)) from None
            texts = {key: self.mask(it).strip() for key, it in given if isinstance(it, str)}
            return await handler(given.model_copy(update=texts))

        shape = schema(tool)
        return HostTool(shape["name"], shape["description"], shape["parameters"], call)

    def note(self, tx: Transaction, **what: Any) -> ReviewChange:
        """Past the limit it raises, which also rolls back the change's transaction."""
        if tx.reviews.changes_by(self.run_id) >= self.most_changes:
            message = f"One review makes {self.most_changes} changes at most. Call report_result."
            raise WakefulError("review_limit", message)
        change = ReviewChange(profile=self.profile, run_id=self.run_id, at=self.now(), **what)
        tx.reviews.note(self.task.id, change)
        return change

    def undone(self, tx: Reader) -> str:
        recent = tx.reviews.changes([self.task.id], 100).items
        lines = [f"- {it.name or it.target}: {it.after[:200]}" for it in recent if it.undone_at]
        return "\n".join(lines[:10])
