"""The commands that a person can type. None needs a model."""

import re
from dataclasses import dataclass
from functools import partial

from wakeful.domain.chat import COMMANDS
from wakeful.domain.task import Task, TaskStatus, pause_at
from wakeful.domain.times import say_time
from wakeful.engine.commands import Commands
from wakeful.engine.lookup import find_task
from wakeful.engine.transitions import pauses, snooze, turns
from wakeful.engine.transitions.settle import CANCELLED, cancel_idle
from wakeful.errors import WakefulError
from wakeful.ledger.tables.task_filter import Filter
from wakeful.operations.chat.actions import Actions, name_of
from wakeful.operations.chat.hearing import Hearing

_COMMAND = re.compile(r"([/!])([a-z]+)(?:\s+(.*))?", re.IGNORECASE | re.DOTALL)
_MOST_LISTED = 30
_UNFINISHED = (TaskStatus.BLOCKED, TaskStatus.RUNNING, TaskStatus.STOPPED, TaskStatus.TODO)
_ONLY_SHOW = ("help", "tasks")
_OWNERS = ("pause", "resume")
_TO_OWNER = "Reply to a result to ask about it. Say anything else to make or change tasks."
_TO_GUEST = (
    "Reply to a result to ask about it. This chat is not marked as the owner's, so the agent can "
    "only read and answer."
)


@dataclass
class SlashCommands:
    actions: Actions
    commands: Commands

    def take(self, it: Hearing) -> bool:
        """False if the message is no command."""
        if (found := _COMMAND.fullmatch(it.heard.text.strip())) is None:
            return False
        word, name = found[2].lower(), (found[3] or "").strip()
        word = "help" if word == "start" else word  # Telegram sends it as a chat is opened.
        if word in COMMANDS and word not in _ONLY_SHOW:
            it.require_proof()
        if word not in COMMANDS:
            if found[1] == "!" or name or it.about:  # It may be a word, or an answer such as /tmp.
                return False
            it.say(f"There is no command {found[1]}{word[:40]}.\n\n{self._help(it, '')}")
        elif word in _OWNERS and not it.is_owner:
            raise _owners_only()
        else:
            it.say(getattr(self, f"_{word}")(it, name))
        return True

    def _help(self, it: Hearing, _: str) -> str:
        shown = [word for word in COMMANDS if it.is_owner or word not in _OWNERS]
        lines = "\n".join(f"- {it.channel.mark}{word}: {COMMANDS[word]}" for word in shown)
        return f"{_TO_OWNER if it.is_owner else _TO_GUEST}\n\n{lines}"

    def _tasks(self, it: Hearing, words: str) -> str:
        tx, channel = it.tx, None if it.is_owner else it.channel.name
        filters = [Filter(status, text=words or None, channel=channel) for status in _UNFINISHED]
        tasks = [task for one in filters for task in tx.tasks.page(_MOST_LISTED, None, one).items]
        total = sum(map(tx.tasks.count, filters))
        if words and not it.is_owner:  # The search reads prompts too, which a guest must not probe.
            tasks = [task for task in tasks if words.casefold() in _listed(it, task).casefold()]
            total = len(tasks)
        lines = [f"- {_listed(it, task)}: {_standing(it, task)}" for task in tasks[:_MOST_LISTED]]
        if total > len(lines):
            how = f"To find one, send {it.channel.mark}tasks and a word."
            lines.append(f"\nAnd {total - len(lines):,} more. {how}")
        return "\n".join(lines) or ("No task has that word." if words else "There are no tasks.")

    def _pause(self, it: Hearing, name: str) -> str:
        if task := _meant(it, name):
            return self.actions.pause(it, task)
        if not pauses.pause(it.tx, None, None, it.now):
            return "All tasks are already paused."
        it.note("pause", None)
        return f"All tasks are paused: their slots are skipped until {it.channel.mark}resume."

    def _resume(self, it: Hearing, name: str) -> str:
        if task := _meant(it, name):
            if task.status is TaskStatus.STOPPED and task.spec.at and task.spec.at <= it.now:
                return f"The time of {name_of(task)} has passed. Ask for a new one, or to run it."
            is_new = self.actions.change(it, task, "task start", partial(snooze.start, it.tx))
            how = "goes on" if is_new else "was not paused by itself"
            return f"{name_of(task)} {how}: {_standing(it, task)}."
        if not pauses.resume(it.tx, None, it.now):
            return f"Not all tasks were paused. For one, send {it.channel.mark}resume and its name."
        it.note("resume", None)
        return "The pause is over. Tasks go on from their next slot."

    def _stop(self, it: Hearing, name: str) -> str:
        """It ends work that is under way, and leaves schedules alone."""
        tx = it.tx
        if name and not it.is_owner:
            raise _owners_only()
        asked = [] if name else tx.runs.live_turns_for(it.channel.name, it.heard.place.chat)
        asked = [run for run in asked if it.is_owner or not (run.asker and run.asker.is_owner)]
        task = _meant(it, name) if it.is_owner else None
        live = [run.id for run in (*asked, *(tx.runs.live(task.id) if task else ()))]
        current = None if name else tx.chats.session(it.channel.name, it.heard.place.chat, it.topic)
        for session_id in filter(None, {current, *(run.session_id for run in asked)}):
            live += [run.id for run in tx.runs.live_in(session_id) if run.goal_id]
            turns.pause_goal(tx, session_id, it.now)
        if not live:
            how = f" For a task, send {it.channel.mark}stop or {it.channel.mark}pause and its name."
            return "It is not at work." if task else "Nothing is at work here." + how * it.is_owner
        running = cancel_idle(tx, self.actions.clock, self.actions.routes, live, CANCELLED)
        it.afterwards.append(partial(self.commands.end_runs, running, CANCELLED))
        for run_id in live:
            it.note("run cancel", run_id)
        return "Stopped."

    def _new(self, it: Hearing, rest: str) -> str:
        it.tx.chats.set_session(it.channel.name, it.heard.place.chat, it.topic, None)
        unsent = f" The words after {it.channel.mark}new were not sent to it." * bool(rest)
        return f"Your next message begins a new conversation.{unsent}"


def _meant(it: Hearing, name: str) -> Task | None:
    """The task that is named, in any letter case, or whose message this replies to."""
    if name := name.strip("`\"' "):
        # People give reminder after reminder the same name.
        pages = (
            it.tx.tasks.page(_MOST_LISTED, None, Filter(one, text=name)) for one in _UNFINISHED
        )
        alike = (one for page in pages for one in page.items)
        same = [one for one in alike if one.spec.name.casefold() == name.casefold()]
        return find_task(it.tx, same[0].id if len(same) == 1 else name)
    return find_task(it.tx, it.about.task_id) if it.about and it.about.task_id else None


def _listed(it: Hearing, task: Task) -> str:
    """A run chose the name of a task that it made, and a hold keeps a run's words from guests."""
    is_held = task.is_made_by_run and task.spec.hold != "never"
    return f"`{task.id}`" if is_held and not it.is_owner else name_of(task)


def _standing(it: Hearing, task: Task) -> str:
    if task.status is not TaskStatus.RUNNING:
        words = {TaskStatus.STOPPED: "paused", TaskStatus.TODO: "not enabled"}
        return words.get(task.status, task.status)
    if until := task.snooze_end(it.now):
        return f"snoozed until {say_time(until, it.channel.tz)}"
    if pause_at(it.now, task, it.tx.pauses.since(it.now)):
        return "paused with the others"
    last = it.tx.runs.last_executed(task.id)
    failed = ", and its last run failed" * bool(last and last.finished_at and not last.succeeded)
    if task.next_slot is None:
        return f"{', '.join(task.spec.event_words) or 'only by hand'}{failed}"
    return f"next on {say_time(task.next_slot, it.channel.tz)}{failed}"


def _owners_only() -> WakefulError:
    return WakefulError("forbidden", "That works only in a chat that is marked as the owner's.")
