"""The choices that a message offers in a chat. Each is a button there, or else a word."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from wakeful.channels.protocol import Message
from wakeful.config.channels import Channel
from wakeful.delivery.questions import open_question
from wakeful.delivery.routes import Routes
from wakeful.domain import hosts
from wakeful.domain.chat import Button
from wakeful.domain.delivery import Delivery
from wakeful.domain.host_names import awaits_grant
from wakeful.domain.ids import digest
from wakeful.domain.run import Run
from wakeful.domain.task import Task, TaskStatus
from wakeful.ledger.transaction import Reader

Action = Literal[
    "answer", "approve", "edit", "reject", "retry", "snooze", "pause", "remind", "allow"
]

_MOST_HOSTS = 3
_LONGEST_HOST = 60  # A longer one would be cut on its button, and could pass for another.


@dataclass(frozen=True)
class Choice:
    action: Action
    label: str
    word: str
    detail: str = ""
    """The option, or the host."""

    @property
    def key(self) -> str:
        return f"{self.action}:{digest(self.detail)[:12]}" if self.detail else self.action


_ON_DRAFT = (
    Choice("approve", "Approve", "approve"),
    Choice("edit", "Edit", "edit"),
    Choice("reject", "Reject", "reject"),
)
_RETRY = Choice("retry", "Retry", "retry")
_ON_TROUBLE = (Choice("snooze", "Snooze 1 day", "snooze"), Choice("pause", "Pause", "pause"))
_REMIND = Choice("remind", "Snooze 1 hour", "snooze")


def choices_on(tx: Reader, routes: Routes, message: Delivery, *, is_owner: bool) -> list[Choice]:
    """All that may be chosen on it by somebody who is allowed on its channel."""
    task, run = tx.tasks.get(message.task_id or ""), tx.runs.get(message.run_id or "")
    if message.kind == "question":
        options = asked.options if (asked := open_question(tx, message)) else []
        by_number = not any(it[0].isdigit() for it in options)  # Or "1" could mean two of them.
        return [
            Choice("answer", it, str(n) if by_number else it, it) for n, it in enumerate(options, 1)
        ]
    # An audience decides on no draft, and was never meant to steer a held task.
    name = message.channel
    steers = is_owner or (task and not routes.is_audience(task.spec, name))
    if message.kind == "draft":
        return list(_ON_DRAFT) if task and steers and task.spec.review_via == name else []
    found: list[Choice] = []
    if task and (steers or task.spec.hold == "never"):
        if message.bad_news and message.kind in ("alert", "result"):
            has_failed = run and run.task_id and run.finished_at and not run.succeeded
            found += [*[_RETRY] * bool(has_failed), *_ON_TROUBLE]
        elif message.kind == "result" and run and run.runtime == "message":
            found.append(_REMIND)
    refused = _refused_hosts(tx, message, task, run) if is_owner else ()
    return [*found, *(Choice("allow", f"Allow {it}", f"allow {it}", it) for it in refused)]


def with_choices(
    tx: Reader, routes: Routes, channel: Channel, delivery: Delivery, message: Message
) -> Message:
    """The message as a listening channel gets it."""
    place = delivery.place or message.place
    is_home = place is None or place.chat == channel.home
    is_owner = channel.is_owners(is_private=channel.is_private and is_home)
    task = tx.tasks.get(delivery.task_id or "")
    choices = choices_on(tx, routes, delivery, is_owner=is_owner)
    choices = [it for it in choices if task is None or _has_effect(it, task)]
    notes = list(_notes(delivery, choices, has_buttons=channel.has_buttons))
    buttons = [
        Button(label=it.label, value=f"{delivery.id} {it.key}", word=it.word) for it in choices
    ]
    return replace(
        message,
        text="\n\n".join([message.text.rstrip(), *notes]) if notes else message.text,
        buttons=buttons if channel.has_buttons else [],
    )


def _has_effect(choice: Choice, task: Task) -> bool:
    if choice in _ON_TROUBLE:
        return task.status is TaskStatus.RUNNING or task.recheck_at is not None
    return choice.action != "allow" or awaits_grant(task.spec, choice.detail)


def _notes(delivery: Delivery, choices: list[Choice], *, has_buttons: bool) -> Iterator[str]:
    for host in (it.detail for it in choices if it.action == "allow"):
        is_private = hosts.is_private(hosts.split_host(host)[0])
        yield f"It was refused a connection to {'the private address ' * is_private}`{host}`."
    if delivery.kind == "question":
        yield "Or reply to this message."
    elif choices and not has_buttons:
        yield f"Reply with one of: {', '.join(f'`{it.word}`' for it in choices)}."


def _refused_hosts(tx: Reader, message: Delivery, task: Task | None, run: Run | None) -> list[str]:
    if run is not None:
        found = [it.host for it in run.connections if not it.allowed]
    else:  # An alert about a check.
        refusals = tx.refusals.of_task(task.id) if task and message.bad_news else []
        found = [host for it in refusals if it.run_id is None for host in it.hosts]
    return [it for it in found if hosts.is_one_host(it) and len(it) <= _LONGEST_HOST][:_MOST_HOSTS]
