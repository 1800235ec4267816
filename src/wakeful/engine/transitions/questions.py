"""A run's question: it is sent as the run is parked, and the first answer queues the run again."""

from dataclasses import replace
from datetime import datetime

from wakeful.delivery.questions import post_question
from wakeful.delivery.routes import Routes
from wakeful.domain.question import clean_answer
from wakeful.domain.run import Cause, Run, Waiting
from wakeful.domain.spec import TaskSpec
from wakeful.engine.transitions.start import Started
from wakeful.engine.transitions.waiting import close_question, park
from wakeful.errors import WakefulError
from wakeful.ledger.transaction import Transaction


def can_ask(started: Started, routes: Routes) -> bool:
    """Not in a trial, which sends nothing, nor where a person reads the reply and can answer."""
    if not started.can_wait or started.is_trial or started.run.cause is Cause.MESSAGE:
        return False
    reaches_somebody = started.run.asker or routes.for_questions(started.spec)
    return bool(started.spec.answer_within and reaches_somebody)


def ask(
    tx: Transaction, routes: Routes, spec: TaskSpec, run: Run, asked: Waiting, now: datetime
) -> None:
    """Park a running run on its question. `spec` is the one that it started with."""
    so_far = run.so_far.model_copy(update={"questions": run.so_far.questions + 1})
    park(tx, replace(run, so_far=so_far), asked)
    # Whoever sent a message sees the question. But they did not expect to be asked a permission.
    if run.cause is not Cause.MESSAGE or asked.only_options:
        task = tx.tasks.get(run.task_id or run.about or "")
        # The task as it now is: it may have been given a hold, or other channels, meanwhile.
        spec = task.spec.model_copy(update={"outsider": spec.outsider}) if task else spec
        post_question(tx, routes, spec, run, asked, now)


def answer(
    tx: Transaction, run: Run, text: str, by: str, now: datetime, question_id: str | None = None
) -> None:
    """`text` must be masked. `by` says who answered and how, for the run's log."""
    asked = run.question
    if asked is None and not run.so_far.questions:
        raise WakefulError(
            "nothing_asked", "The run has asked nothing: it is {status}.", status=run.status
        )
    if asked is None or question_id not in (None, asked.question_id):
        raise WakefulError(
            "question_closed",
            "That question is no longer open: it was answered, its time ran out, or its run was "
            "ended. `wakeful run logs {id}` shows which.",
            id=run.id,
        )
    text = clean_answer(asked, text)
    close_question(tx, run, text, f"Answered by {by}: {text}", now)
