"""What each button does. A stale one raises, or says, what has already happened."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from wakeful.config.masking import Masker
from wakeful.config.secrets import Secrets
from wakeful.delivery.buttons import Choice
from wakeful.delivery.links import LinkedDrafts
from wakeful.delivery.questions import open_question, quoted
from wakeful.delivery.results import request_again, shows_draft
from wakeful.delivery.routes import Routes
from wakeful.domain import lifecycle
from wakeful.domain.delivery import Delivery, DeliveryStatus
from wakeful.domain.task import Task
from wakeful.domain.times import say_time
from wakeful.engine.clock import Clock
from wakeful.engine.commands import Commands
from wakeful.engine.lookup import find_run, find_session, find_task
from wakeful.engine.transitions import by_hand, deliveries, edit, questions, snooze
from wakeful.errors import WakefulError
from wakeful.operations.chat.hearing import Hearing
from wakeful.operations.tasks import allowing
from wakeful.runtimes.registry import Runtimes

_SNOOZE = {"snooze": timedelta(days=1), "remind": timedelta(hours=1)}
_ANSWERED = "Answered by "


@dataclass
class Actions:
    clock: Clock
    routes: Routes
    commands: Commands
    secrets: Secrets
    runtimes: Runtimes

    def do(self, it: Hearing, about: Delivery, choice: Choice) -> str:
        match choice.action:
            case "answer":
                return self.answer(it, about, choice.detail)
            case "approve" | "reject":
                return self._decide(it, about, choice.action)
            case "edit":
                _held(it, about)
                return "Reply to this message with the whole new text. You can then approve it."
            case "retry":
                return self._retry(it, about)
            case "snooze" | "remind":
                return self._snooze(it, find_task(it.tx, about.task_id or ""), choice)
            case "pause":
                return self.pause(it, find_task(it.tx, about.task_id or ""))
            case "allow":
                return self._allow(it, about, choice.detail)

    def is_open(self, it: Hearing, message: Delivery) -> bool:
        """Whether a question or a draft still waits."""
        if message.kind == "question":
            return open_question(it.tx, message) is not None
        held = LinkedDrafts.of(it.tx, message).held
        return bool(held) and shows_draft(it.tx, message, held[0])

    def answer(self, it: Hearing, message: Delivery, text: str) -> str:
        run = find_run(it.tx, message.run_id or "")
        # The run may fetch a link that a person has typed.
        is_typed = run.question and text.strip() not in run.question.options
        if is_typed and "://" in text and not it.is_owner:
            raise WakefulError(
                "forbidden",
                "That was not passed on: only the owner's chat can give a run a link to follow. "
                "Answer without it.",
            )
        questions.answer(it.tx, run, self._mask(text), it.actor, it.now)
        it.note("run answer", run.id)
        progress = it.tx.progress.get(run.id)
        return f"The run goes on with your answer:\n{quoted((progress and progress.answer) or '')}"

    def revise(self, it: Hearing, request: Delivery) -> None:
        """The new text is shown as a draft again, as it may have been meant as a remark."""
        held = _held(it, request)
        for draft in held:
            draft.edited, draft.text = True, self._mask(it.heard.text.strip())
            it.tx.deliveries.reword(draft.id, draft.text)
            it.tx.deliveries.save(draft, was=DeliveryStatus.HELD)
            it.note("delivery edit", draft.id)
        again = request_again(it.tx, request, held, it.now)
        again.place = it.heard.place
        it.tx.deliveries.add(again)
        it.said.append(again)

    def pause(self, it: Hearing, task: Task) -> str:
        if not self.change(it, task, "task stop", lifecycle.stop):
            return f"{name_of(task)} is already {task.status}."
        return f"{name_of(task)} is paused. To go on, send `{it.channel.mark}resume {task.id}`."

    def change(self, it: Hearing, task: Task, operation: str, rule: edit.Rule) -> bool:
        before = edit.change(it.tx, self.clock, self.routes, task, rule)
        if (before.status, before.snoozed_until) == (task.status, task.snoozed_until):
            return False
        it.note(operation, task.id)
        it.afterwards.append(partial(self.commands.dispatcher.follow, before, task))
        return True

    def _decide(self, it: Hearing, request: Delivery, decision: str) -> str:
        held = _held(it, request)
        rule = deliveries.approve if decision == "approve" else deliveries.reject
        deliveries.decide(it.tx, held, rule, it.now)
        for draft in held:
            it.note(f"delivery {decision}", draft.id)
        if decision == "reject":
            return "It is rejected, and goes nowhere."
        return f"It is approved for {', '.join(draft.channel for draft in held)}."

    def _retry(self, it: Hearing, alert: Delivery) -> str:
        tx = it.tx
        run, task = find_run(tx, alert.run_id or ""), find_task(tx, alert.task_id or "")
        if again := tx.runs.get(tx.runs.retry_of(run) or ""):
            return f"It was already tried again, by {again.id}, which is {again.status}."
        last, is_owed = tx.delivered.last_success(task.id), tx.events.owed([task.id])
        if last and last.finished_at and last.finished_at > alert.created_at and not is_owed:
            when = say_time(last.finished_at, it.channel.tz)
            return f"{name_of(task)} has since succeeded, on {when}, so it was not tried again."
        if tx.progress.resumable([run]):  # To start afresh would repeat the calls that it made.
            it.note("run resume", by_hand.resume(tx, run, it.now).id)
            return f"{name_of(task)} goes on from its last step."
        it.note("run retry", by_hand.retry(tx, task, run).id)
        return f"{name_of(task)} is being tried again."

    def _snooze(self, it: Hearing, task: Task, choice: Choice) -> str:
        until = it.now + _SNOOZE[choice.action]
        until = datetime.fromisoformat(choice.detail) if choice.detail else until
        put_off = snooze.remind_again if choice.action == "remind" else snooze.snooze
        put_off(it.tx, self.clock, self.routes, task, until)
        it.note("task snooze", task.id)
        when = say_time(until, it.channel.tz)
        if choice.action == "remind":
            return f"You will be reminded again on {when}."
        return f"{name_of(task)} is snoozed until {when}."

    def _allow(self, it: Hearing, about: Delivery, host: str) -> str:
        tx, run = it.tx, it.tx.runs.get(about.run_id or "")
        if run and run.task_id is None:
            session = find_session(tx, run.session_id or "")
            task, session_id = allowing.task_of(tx, session), session.id
        else:
            task = find_task(tx, about.task_id or "")
            session_id = (task.spec.session or "") if task.spec.is_bound else ""
        is_new = False
        if session_id and allowing.task_of(tx, find_session(tx, session_id)) is None:
            is_new = allowing.allow_session(tx, session_id, host).changed
            it.note("session allow-host", session_id)
        if task is not None:
            self.runtimes[task.spec.runtime].vet(allowing.with_host(task.spec, host))
            rule = partial(allowing.allow_task, host, tx)
            is_new |= edit.change(tx, self.clock, self.routes, task, rule).spec != task.spec
            it.note("task allow-host", task.id)
        if not is_new:
            return f"`{host}` is already allowed."
        notes = allowing.file_warnings(tx, task) if task else []
        return " ".join(
            [f"`{host}` is allowed from the next {'run' if task else 'turn'} on.", *notes]
        )

    def _mask(self, text: str) -> str:
        return Masker(self.secrets.every_value())(text)


def name_of(task: Task) -> str:
    """As code, so that no name is read as markup."""
    return f"`{task.spec.name.replace('`', chr(39))}`"


def say_closed_question(it: Hearing, message: Delivery) -> str:
    run = it.tx.runs.get(message.run_id or "")
    if run is None:
        return "That question is no longer open."
    notes = it.tx.logs.notes_since(run.id, message.created_at)
    how = next((one for one in notes if one.startswith((_ANSWERED, "Nobody answered"))), None)
    if how and (it.is_owner or not how.startswith(_ANSWERED)):
        return f"That question is closed.\n{quoted(how)}"
    return (
        f"That question {'was already answered' if how else f'is closed: its run is {run.status}'}."
    )


def _held(it: Hearing, request: Delivery) -> list[Delivery]:
    """The drafts that a request still decides on."""
    linked = LinkedDrafts.of(it.tx, request)
    if linked.held and shows_draft(it.tx, request, linked.held[0]):
        return linked.held
    if linked.held:
        raise WakefulError("draft_changed", "That draft was edited since. Use its later message.")
    raise WakefulError("delivery_state_invalid", "That draft was already {fate}.", fate=linked.fate)
