"""A message becomes a turn, in the session of the run that it answers or of its chat."""

import os
from dataclasses import dataclass

from wakeful.config.home import Home
from wakeful.config.masking import Masker
from wakeful.config.secrets import Secrets
from wakeful.domain.chat import Asker
from wakeful.domain.cleaning import clean_text
from wakeful.domain.ids import agent_id_of
from wakeful.domain.run import Cause, Run
from wakeful.domain.session import Session, SessionSettings
from wakeful.domain.spec import BUILTIN
from wakeful.engine.lookup import find_agent, find_session, find_task
from wakeful.engine.transitions import turns
from wakeful.engine.transitions.moving_in import move_in
from wakeful.operations.agents.workspaces import require_unarchived
from wakeful.operations.callers import origin
from wakeful.operations.chat.hearing import Hearing
from wakeful.operations.chat.quoting import has_forwarded, quotes_for
from wakeful.operations.tasks import named_hosts
from wakeful.runtimes.builtin.conversation import retold

_LONGEST_NAME = 40
_ONLY_QUOTED = "(I am passing this on, with no words of my own.)"


@dataclass
class Talking:
    home: Home
    secrets: Secrets

    def talk(self, it: Hearing, task_id: str | None = None) -> Run:
        """With `task_id` it is about that task, even if the task has sent nothing to reply to."""
        tx, heard, mask = it.tx, it.heard, Masker(self.secrets.every_value())
        words = mask(clean_text("prompt", heard.text.strip() or _ONLY_QUOTED))
        if it.about:
            run, task_id = tx.runs.get(it.about.run_id or ""), it.about.task_id
        else:
            run = tx.runs.last_executed(task_id) if task_id else None
        session = self._continued(it, run, task_id) or self._with_agent(it)
        if it.is_owner:
            named_hosts.note_owners_words(tx, session, words)
        it.turn = turn = session.new_turn(Cause.MESSAGE, words, it.now)
        turn.about = turn.about or task_id
        channel, name = it.channel, (heard.sender_name or heard.sender)[:_LONGEST_NAME]
        turn.asker = Asker(
            channel=channel.name,
            service=channel.service,
            tz=channel.tz,
            place=heard.place,
            is_owner=it.is_owner,
            at=heard.at,
            is_home=channel.home is None or channel.is_home_of(heard),
            name=name if len(channel.allow_from) > 1 else "",
            quotes=quotes_for(it, session, run, mask),
            has_words=bool(heard.text.strip()),
            has_forwarded=has_forwarded(it),
        )
        turns.send(tx, session, turn)
        return turn

    def _continued(self, it: Hearing, run: Run | None, task_id: str | None) -> Session | None:
        """The session in which a reply goes on. None if it is about no run and no task."""
        tx = it.tx
        task = find_task(tx, task_id) if task_id else None  # It refuses one that is being deleted.
        own = tx.sessions.get(run.session_id or "") if run else None
        if own and own.settings.for_guest != it.is_owner:
            return find_session(tx, own.id)
        if task is None:
            return None
        topic = f"{(run or it.about or task).id} {'owner' if it.is_owner else 'guest'}"
        if known := tx.sessions.get(
            tx.chats.session(it.channel.name, it.heard.place.chat, topic) or ""
        ):
            return known
        # A guest's words stay out of the run's own session, which goes on with all of its grants.
        settings = SessionSettings.of_task(task.spec)
        session = self._open(it, topic, f"Reply: {task.spec.name}", settings, task.id)
        if run and own and not it.is_owner and _is_only_the_tasks(it, own):
            tx.sessions.keep_history(session.id, retold(tx.sessions.history(own.id), run.id))
        return session

    def _with_agent(self, it: Hearing) -> Session:
        tx, channel = it.tx, it.channel
        settings = SessionSettings(
            name=channel.name, tz=channel.tz, path=os.environ.get("PATH", "")
        )
        if channel.agent:
            require_unarchived(agent := find_agent(tx, channel.agent))
            settings = SessionSettings.of(agent, tz=settings.tz, path=settings.path)
        else:
            settings.workspace = origin.managed_workspace(self.home, f"chat-{channel.name}")
            settings.is_in_home = True
            os.makedirs(settings.workspace, exist_ok=True)
        settings = settings if it.is_owner else settings.of_guest()
        known = tx.sessions.get(tx.chats.session(channel.name, it.heard.place.chat, it.topic) or "")
        move_in(tx, self.home, known)
        if known and known.suits(settings.as_spec()):
            return find_session(tx, known.id)
        settings.follows_agent = True
        if it.is_owner:
            settings.named_hosts = named_hosts.for_new_session(self.home, settings.as_spec(), "")
        return self._open(it, it.topic, f"Chat: {channel.name}", settings, None)

    def _open(
        self, it: Hearing, topic: str, title: str, settings: SessionSettings, task_id: str | None
    ) -> Session:
        session = Session(
            title=title,
            settings=settings if it.is_owner else settings.of_guest(),
            agent_id=agent_id_of(settings.workspace),
            task_id=task_id,
            created_at=it.now,
            updated_at=it.now,
        )
        it.tx.sessions.add(session)
        it.tx.chats.set_session(it.channel.name, it.heard.place.chat, topic, session.id)
        return session


def _is_only_the_tasks(it: Hearing, session: Session) -> bool:
    """Whether a guest may be given its transcript, which then holds no other conversation."""
    # What a reviewer has edited out is still in it.
    is_own = it.about is not None and session.task_id == it.about.task_id and not it.about.edited
    return is_own and session.settings.runtime == BUILTIN and not it.tx.runs.has_turns(session.id)
