"""Sessions that exist: what was said in them, how they stand, and ending them."""

import asyncio
import shutil
from typing import Literal

from wakeful.domain.choices import FilePath, Short
from wakeful.domain.run import Role, RunStatus
from wakeful.domain.session import Session
from wakeful.domain.spec import PermissionMode
from wakeful.domain.types import Instant, Model, Problem, option
from wakeful.engine.lookup import find_agent, find_session, find_task
from wakeful.engine.transitions import turns
from wakeful.engine.transitions.settle import CANCELLED
from wakeful.errors import WakefulError
from wakeful.ledger.tables.logs import SPOKEN
from wakeful.ledger.tables.words import snippet
from wakeful.ledger.transaction import Reader, Transaction
from wakeful.operations.declare import Call, Paged, cursor_text, operation
from wakeful.operations.devices.paired import REMOTE_FAILS

State = Literal["idle", "running", "waiting_user_action"]
NO_SESSION = ("session_not_found",)


class NamedSession(Model):
    id: Short = option("The session's id.", "ID", default=..., style="positional")


class Read(NamedSession):
    before: int | None = option("Only messages older than this one.", "M", ge=0, lt=2**63)
    limit: int = option("How many to give (default: 50).", "N", default=50, ge=1, le=1000)
    tools: bool = option("Include tool calls and context.", default=False, style="switch")


class ListSessions(Paged):
    agent: FilePath | None = option("Only this agent's.", "ID")
    task: Short | None = option("Only this task's own.", "ID")
    no_tasks: bool = option("Leave out those of tasks' runs.", default=False, style="switch")


class Find(Paged):
    query: Short = option("Words that must all occur.", "Q", default=..., style="positional")
    profile: Short | None = option("Only this profile's sessions.", "NAME")


class SessionView(Model):
    session_id: str
    title: str
    agent_id: str
    task_id: str | None
    workspace: str
    profile: str
    runtime: str
    model: str | None
    permission_mode: PermissionMode | None
    created_at: Instant
    updated_at: Instant
    archived_at: Instant | None


class Message(Model):
    id: int | None
    """None while it is queued."""
    at: Instant
    role: Role
    text: str
    run_id: str | None


class Transcript(Model):
    session: SessionView
    items: list[Message]
    next_cursor: str | None


class Answer(NamedSession):
    option: int = option("The number of the option to choose, from 1.", "N", default=..., ge=1)


class Question(Model):
    text: str
    options: list[str]


class SessionState(Model):
    session: SessionView
    state: State
    question: Question | None
    queued: int
    run_id: str | None
    arriving: str = ""
    """As much as has come of the reply to a person's message."""
    error: Problem | None = None
    """Why the latest turn did not complete, or is waiting."""


class SessionList(Model):
    items: list[SessionView]
    next_cursor: str | None


class Hit(Message):
    session_id: str
    title: str


class Hits(Model):
    items: list[Hit]
    next_cursor: str | None


@operation(
    "session get",
    "wakeful session get ses_3f9a61c07b2e",
    reads=True,
    for_runs=True,
    fails=(*NO_SESSION, *REMOTE_FAILS),
)
async def get(call: Call, given: Read) -> Transcript:
    """Show a session's latest messages, oldest first.

    Give nextCursor as --before to read further back.
    """

    def read(tx: Reader) -> Transcript:
        session = find_session(tx, given.id, profile=call.own_profile)
        roles = None if given.tools else (*SPOKEN, "note")
        older = tx.logs.before(session.id, given.before, given.limit + 1, roles)
        items = [Message.of(entry) for entry in reversed(older[: given.limit])]
        cursor = cursor_text(items[0].id) if len(older) > given.limit else None
        for turn in tx.runs.live_in(session.id) if given.before is None else ():
            if turn.message and not tx.logs.has_any(turn.id):
                items.append(
                    Message(
                        id=None,
                        at=turn.scheduled_at,
                        role="user",
                        text=turn.message,
                        run_id=turn.id,
                    )
                )
        return Transcript(session=session_view(session), items=items, next_cursor=cursor)

    return await call.engine.ledger.read(read)


@operation(
    "session state",
    "wakeful session state ses_3f9a61c07b2e",
    reads=True,
    fails=(*NO_SESSION, *REMOTE_FAILS),
)
async def state(call: Call, given: NamedSession) -> SessionState:
    """Say whether a session is idle, running or waiting for a person."""

    def read(tx: Reader) -> SessionState:
        session, live = find_session(tx, given.id), tx.runs.live_in(given.id)
        running = next((turn.id for turn in live if turn.status is RunStatus.RUNNING), None)
        turn = call.engine.dispatcher.runs.get(running or "")
        question = turn.recorder.question if turn else None
        return SessionState(
            question=question and Question(text=question.text, options=question.options),
            session=session_view(session),
            state="waiting_user_action" if question else "running" if live else "idle",
            queued=len(live) - bool(running),
            run_id=running,
            arriving=turn.recorder.arriving if turn else "",
            error=None if running else tx.runs.last_error_in(session.id),
        )

    return await call.engine.ledger.read(read)


@operation(
    "session answer",
    "wakeful session answer ses_3f9a61c07b2e --option 1",
    fails=(*NO_SESSION, "nothing_asked"),
)
async def answer(call: Call, given: Answer) -> SessionState:
    """Answer the question that a session is waiting on. `session state` shows it."""
    turn = call.engine.dispatcher.runs.get((await state(call, given)).run_id or "")
    if turn is None or (question := turn.recorder.question) is None or question.answer.done():
        raise WakefulError("nothing_asked", "The session is not waiting for an answer.")
    if given.option > len(question.options):
        raise WakefulError(
            "input_invalid", "--option is from 1 to {count}.", count=len(question.options)
        )
    question.answer.set_result(given.option - 1)
    return await state(call, given)


@operation(
    "session list",
    "wakeful session list --agent api",
    reads=True,
    fails=("agent_not_found", *REMOTE_FAILS),
)
async def list_sessions(call: Call, given: ListSessions) -> SessionList:
    """List sessions, newest first, with those of tasks' runs."""

    def read(tx: Reader) -> SessionList:
        page = tx.sessions.page(
            given.limit,
            given.cursor,
            no_tasks=given.no_tasks,
            agent_id=given.agent and find_agent(tx, given.agent).agent_id,
            task_id=given.task and find_task(tx, given.task).id,
        )
        return SessionList(
            items=list(map(session_view, page.items)), next_cursor=cursor_text(page.next_cursor)
        )

    return await call.engine.ledger.read(read)


@operation("session cancel", "wakeful session cancel ses_3f9a61c07b2e", fails=NO_SESSION)
async def cancel(call: Call, given: NamedSession) -> SessionState:
    """End a session's turn, drop the messages that wait, and pause its goal."""

    def write(tx: Transaction) -> list[str]:
        session = find_session(tx, given.id)
        turns.pause_goal(tx, session.id, call.engine.clock.now())
        return [turn.id for turn in tx.runs.live_in(session.id)]

    await call.engine.end_runs(await call.engine.write(write), CANCELLED)
    return await state(call, given)


@operation(
    "session delete",
    "wakeful session delete ses_3f9a61c07b2e --yes",
    fails=(*NO_SESSION, "session_busy"),
    confirm="Delete the session {id} and its transcript?",
)
async def delete(call: Call, given: NamedSession) -> SessionState:
    """Delete a session, with its transcript and goals. Tasks bound to it are then blocked."""
    idle = await cancel(call, given)

    def write(tx: Transaction) -> None:
        if tx.runs.live_in(given.id):
            raise WakefulError("session_busy", "A new turn has just come. Stop its task first.")
        tx.logs.forget_session(given.id)
        tx.sessions.delete(id=given.id)

    await call.engine.write(write)
    output = call.engine.parts.home.path("output", idle.session.session_id)
    await asyncio.to_thread(shutil.rmtree, output, ignore_errors=True)
    await call.engine.parts.copies.forget_deleted()
    return idle


@operation("session search", 'wakeful session search "flaky test"', reads=True, for_runs=True)
async def search(call: Call, given: Find) -> Hits:
    """Find messages in all sessions, newest first."""
    profile = call.profile(given.profile) if given.profile or call.run else None

    def read(tx: Reader) -> Hits:
        found = tx.logs.find(profile, given.query, given.limit + 1, given.cursor)
        titles = tx.sessions.titles({entry.session_id or "" for entry in found})
        hits = [
            Hit.of(it, text=snippet(it.text, given.query), title=titles[it.session_id or ""])
            for it in found[: given.limit]
        ]
        return Hits(
            items=hits, next_cursor=cursor_text(hits[-1].id) if len(found) > given.limit else None
        )

    return await call.engine.ledger.read(read)


def session_view(session: Session) -> SessionView:
    spec = session.spec
    shown = {
        name: getattr(spec, name)
        for name in ("workspace", "profile", "runtime", "model", "permission_mode")
    }
    return SessionView.of(session, session_id=session.id, **shown)
