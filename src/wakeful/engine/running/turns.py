"""Turns that belong to no task: a person's messages, and the turns of a goal."""

from datetime import datetime

from wakeful.domain.goal import Goal, GoalStatus
from wakeful.domain.run import WORKLESS, Cause, Entry, Run, RunStatus
from wakeful.domain.session import Session
from wakeful.errors import WakefulError
from wakeful.ledger.books import Books

MOST_QUEUED = 100


def send(books: Books, session: Session, turn: Run) -> None:
    """Queue a message. It goes ahead of a goal's next turn, which would otherwise hold it up."""
    _withdraw_goal_turn(books, session.id)
    if len(books.runs.live_in(session.id)) >= MOST_QUEUED:
        raise WakefulError(
            "rate_limited",
            "{most_queued} messages are waiting. Let it catch up, or use `session cancel`.",
            most_queued=MOST_QUEUED,
        )
    books.runs.add(turn)
    books.sessions.touch(session.id, turn.scheduled_at, archived=False)


def after_turn(books: Books, turn: Run, session: Session, now: datetime) -> None:
    """Called as any run in a session is settled."""
    if turn.error is not None:
        unsaid = [] if books.logs.has_any(turn.id) or not turn.message else [turn.message]
        said = [Entry(at=turn.scheduled_at, role="user", text=text) for text in unsaid]
        note = Entry(at=now, role="note", text=f"This turn is {turn.status}. {turn.error.message}")
        books.logs.append(turn, session.spec.profile, [*said, note])
    if turn.cause is Cause.COMMENT and turn.status in WORKLESS:
        books.comments.put_back(turn.id)
    if turn.goal_id is not None and (own := books.goals.get(turn.goal_id)):
        own.count(turn, now)
        books.goals.save(own)
    if goal := books.goals.open_in(session.id):
        pursue(books, goal, now)


def pursue(books: Books, goal: Goal, now: datetime) -> None:
    """Store a goal, with its next turn queued if it should have one, and otherwise none."""
    _withdraw_goal_turn(books, goal.session_id)
    session = books.sessions.get(goal.session_id)
    if session and goal.status is GoalStatus.ACTIVE and not books.runs.live_in(session.id):
        if reason := goal.limit_reached(now):
            goal.set(GoalStatus.EXPIRED, reason, now)
        else:
            turn = session.new_turn(Cause.GOAL, goal.message, now)
            turn.goal_id, turn.ready_at = goal.id, goal.next_turn_at(now)
            books.runs.add(turn)
    books.goals.save(goal)


def pause_goal(books: Books, session_id: str, now: datetime) -> None:
    if goal := books.goals.open_in(session_id):
        goal.set(GoalStatus.PAUSED, "Its session was cancelled.", now)
        pursue(books, goal, now)


def _withdraw_goal_turn(books: Books, session_id: str) -> None:
    for turn in books.runs.live_in(session_id):
        if turn.cause is Cause.GOAL and turn.status is RunStatus.QUEUED:
            books.runs.withdraw(turn.id)
