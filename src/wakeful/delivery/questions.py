"""The messages that carry a run's question, which are sent only while it is open."""

import re
from datetime import datetime

from wakeful.delivery.routes import Routes
from wakeful.domain.delivery import Delivery, DeliveryStatus
from wakeful.domain.ids import digest
from wakeful.domain.run import Run, Waiting
from wakeful.domain.spec import TaskSpec
from wakeful.domain.times import say_time
from wakeful.domain.types import Problem
from wakeful.errors import msg
from wakeful.ledger.transaction import Reader, Transaction

_CLOSED = Problem(code="question_closed", message=msg("Its question is no longer open."))
_OUTSIDER = "An outside caller worded this task, and may read your answer."
_MARKUP = re.compile(r"[\\`*_~\[|]|^\s*[#>]", re.MULTILINE)


def post_question(
    tx: Transaction, routes: Routes, spec: TaskSpec, run: Run, asked: Waiting, now: datetime
) -> None:
    """Queue it for each channel. Unlike an alert, it is never left out as a repeat."""
    how = f"wakeful run answer {run.id} TEXT --question {asked.question_id}"
    options = "\n".join(f"{number}. {it}" for number, it in enumerate(asked.options, 1))
    parts = [
        _OUTSIDER * spec.outsider,
        quoted(asked.question or ""),  # Early, since a notification shows only the first lines.
        options and f"Options:\n{quoted(options)}",
        f"Answer by {say_time(asked.until, spec.tz)}, with `{how}`.",
    ]
    text = "\n\n".join(filter(None, parts))
    # The owner in a chat is asked there. With a place, quiet hours do not hold it.
    asker = run.asker if run.asker and run.asker.is_owner else None
    for channel in [asker.channel] if asker else routes.for_questions(spec):
        message = Delivery.queued(channel, "question", f"{spec.name}: a question", text, now)
        message.id = _message_id(asked, channel)
        message.task_id, message.run_id = run.task_id or run.about, run.id
        message.place = asker.place if asker else None
        tx.deliveries.add(message)


def quoted(words: str) -> str:
    """A model's words as Markdown that shows each character, and no line as if it were ours."""
    if _MARKUP.search(words):
        fence = "`" * max([3, *(len(it) + 1 for it in re.findall("`+", words))])
        words = f"{fence}\n{words}\n{fence}"
    return "> " + words.replace("\n", "\n> ")


def open_question(tx: Reader, message: Delivery) -> Waiting | None:
    """The question that this message carries, if its run is still waiting on that very one."""
    run = tx.runs.get(message.run_id or "")
    asked = run.question if run else None
    return asked if asked and message.id == _message_id(asked, message.channel) else None


def withdraw_questions(tx: Transaction, run_id: str, now: datetime) -> None:
    """Drop the run's unsent messages whose question has been answered, or has ended."""
    for message in tx.deliveries.unsent_questions(run_id):
        if open_question(tx, message) is None:
            message.end(DeliveryStatus.REJECTED, _CLOSED, now)
            tx.deliveries.save(message, was=DeliveryStatus.QUEUED)


def _message_id(asked: Waiting, channel: str) -> str:
    """It follows from the question's id, which is how a message and its link are tied to that."""
    return f"dlv_{digest(f'{asked.question_id} {channel}')[:12]}"
