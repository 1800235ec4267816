"""An outside caller's token with its scopes, and the audit record of a change."""

import hashlib
from datetime import datetime
from typing import Literal

from pydantic import Field

from wakeful.domain.types import Instant, Model, new_id

Scope = Literal["read", "tasks", "sessions", "records", "admin"]


class Token(Model):
    id: str = Field(default_factory=lambda: new_id("tok"))
    name: str
    scopes: list[Scope]
    agents: list[str] | None = None
    """The only agents whose tasks and sessions it reaches. None is all of them."""
    channels: list[str] = []
    """Those that its tasks may deliver to, besides the default ones."""
    unconfined: bool = False
    """Whether what it makes may run outside the sandbox."""
    created_at: Instant
    expires_at: Instant | None = None
    revoked_at: Instant | None = None

    def is_valid(self, now: datetime) -> bool:
        return self.revoked_at is None and (self.expires_at is None or now < self.expires_at)


def fingerprint(secret: str) -> str:
    """The hash that is stored. A token has 256 random bits, so a fast hash is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Change(Model):
    """Who changed something."""

    at: Instant
    actor: str
    operation: str
    subject: str | None
