"""A comment on a task's timeline."""

from typing import Literal

from pydantic import Field

from wakeful.domain.types import Instant, Model, new_id


class Comment(Model):
    id: str = Field(default_factory=lambda: new_id("cmt"))
    task_id: str
    author: Literal["person", "agent"]
    body: str
    reply_to: str | None = None
    session_id: str | None = None
    run_id: str | None = None
    """The run that wrote it, or that was given it. None while it waits for the next run."""
    created_at: Instant

    @property
    def as_message(self) -> str:
        return (
            f"The owner commented on the task {self.task_id} (comment {self.id}):\n\n"
            f"{self.body}\n\n"
            'To answer on its timeline, use the wakeful tool\'s operation "task comment" with '
            f'replyTo "{self.id}".'
        )
