"""The answer to what a person said in a chat goes back to where they said it."""

from datetime import datetime

from wakeful.delivery.results import hold_answer
from wakeful.delivery.routes import Routes
from wakeful.domain.delivery import Delivery, words_of
from wakeful.domain.run import Run, RunStatus
from wakeful.ledger.transaction import Transaction


def answer_in_chat(tx: Transaction, routes: Routes, turn: Run, now: datetime) -> None:
    """As a turn is settled. Whoever cancelled one needs no word of it."""
    if (asker := turn.asker) is None or turn.status is RunStatus.CANCELLED:
        return
    task, error = tx.tasks.get(turn.about or ""), turn.error
    if error is None:
        text = words_of(turn).strip() or "The agent had nothing to say."
    elif asker.is_owner:
        text = f"There is no answer: the turn is {turn.status}. {error.message}"
    else:  # The message may quote anything.
        text = f"There is no answer: the turn is {turn.status} ({error.code})."
    title = f"Re: {task.spec.name}" if task else "An answer"
    answer = Delivery.queued(asker.channel, "reply", title, text, now)
    answer.task_id, answer.run_id = task.id if task else None, turn.id
    answer.place, answer.bad_news = asker.place, error is not None
    is_for_others = not asker.is_owner and not (
        task and routes.is_reviewer(task.spec, asker.channel)
    )
    if task and task.spec.hold != "never" and is_for_others and error is None:
        hold_answer(tx, task, turn, answer, now)
    else:
        tx.deliveries.add(answer)
