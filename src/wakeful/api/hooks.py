"""Webhooks: proving who sent one, and turning it into evidence."""

import hmac
import time
from collections import defaultdict, deque
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

from standardwebhooks import Webhook, WebhookVerificationError

from wakeful.config.masking import Masker
from wakeful.domain.evidence import Evidence
from wakeful.domain.json_data import json_object
from wakeful.domain.run import Cause
from wakeful.domain.task import TaskStatus
from wakeful.domain.times import format_time
from wakeful.domain.types import new_id
from wakeful.domain.verdict import Handoff
from wakeful.engine.claiming.events import wake
from wakeful.engine.engine import Engine
from wakeful.errors import WakefulError
from wakeful.ledger.books import Books

LARGEST_WEBHOOK = 1024 * 1024
MOST_A_MINUTE = 600
MOST_WAITING = 1000
_ID_HEADERS = ("webhook-id", "x-github-delivery", "idempotency-key")


class Hooks:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._arrivals: defaultdict[str, deque[float]] = defaultdict(deque)

    async def receive(
        self, task_id: str, headers: Mapping[str, str], body: bytes
    ) -> dict[str, str]:
        """Returns only once the event is on disk."""
        engine = self._engine
        task = await engine.ledger.read(lambda books: books.tasks.get(task_id))
        secret = task.webhook_secret if task else None
        if task is None or secret is None or not _authentic(secret, headers, body):
            raise WakefulError(
                "unauthorized",
                "No task takes a webhook with this address and signature. "
                "`wakeful task webhook ID` shows both; a signed time must be within 5 minutes.",
            )
        self._count(task.id)
        if headers.get("x-github-event") == "ping":
            return {"status": "ignored"}  # GitHub's greeting is no news.
        key = next((headers[name][:256] for name in _ID_HEADERS if headers.get(name)), None)
        now = engine.clock.now()
        mask = Masker([secret, *engine.parts.secrets.every_value()])
        evidence = _as_evidence(
            key or new_id("event"), headers, mask(body.decode(errors="replace")), now
        )

        def store(books: Books) -> str:
            if key is not None and books.events.knows(task_id, key):
                return "duplicate"
            task = books.tasks.get(task_id)
            if task is None or task.status is not TaskStatus.RUNNING:
                raise WakefulError(
                    "task_state_invalid", "The task is not enabled, so it will not run."
                )
            if len(books.events.waiting(task_id)) >= MOST_WAITING:
                raise WakefulError(
                    "rate_limited", f"{MOST_WAITING} events are waiting. Send it later."
                )
            books.events.add(task_id, Cause.WEBHOOK, evidence, key=key)
            wake(books, task, now)
            return "accepted"

        return {"status": await engine.write(store), "eventId": evidence.event_id}

    def _count(self, task_id: str) -> None:
        """Only proven senders are counted, so a stranger cannot use up a task's allowance."""
        arrivals, now = self._arrivals[task_id], time.monotonic()
        while arrivals and arrivals[0] < now - 60:
            arrivals.popleft()
        if len(arrivals) >= MOST_A_MINUTE:
            raise WakefulError("rate_limited", f"A task takes {MOST_A_MINUTE} webhooks a minute.")
        arrivals.append(now)


def _authentic(secret: str, headers: Mapping[str, str], body: bytes) -> bool:
    if "webhook-signature" in headers:
        try:
            Webhook(secret).verify(body, dict(headers), json_parse=False)
        except WebhookVerificationError:
            return False
        return True
    if (shown := headers.get("x-hub-signature-256")) is not None:
        wanted = "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex()
    else:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        shown, wanted = f"{scheme.lower()} {token}", f"bearer {secret}"
    return hmac.compare_digest(shown.encode(), wanted.encode())


def _as_evidence(event_id: str, headers: Mapping[str, str], body: str, now: datetime) -> Evidence:
    github = headers.get("x-github-event", "")[:100]
    handoff = Handoff(
        summary=f"A {f'GitHub {github} ' if github else ''}webhook arrived.", text=body
    )
    with suppress(ValueError):
        handoff = Handoff(summary=handoff.summary, data=json_object(body))
    return Evidence(
        event_id=event_id,
        event_kind=f"github.{github}" if github else "webhook",
        occurred_at=format_time(now),
        detected_at=now,
        reason_code="webhook",
        handoff=handoff,
    )
