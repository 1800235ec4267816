"""Turns that belong to no task: a person's messages, and the turns of a goal."""

from datetime import datetime

from wakeful.delivery.alerts import Alerts
from wakeful.domain.run import WORKLESS, Cause, Entry, Run
from wakeful.domain.session import Goal, GoalStatus, Session
from wakeful.errors import WakefulError
from wakeful.ledger.transaction import Transaction

MOST_QUEUED = 100


def send(tx: Transaction, session: Session, turn: Run) -> None:
    """Queue a message. It goes ahead of a goal's next turn, which would otherwise hold it up."""
    _withdraw_goal_turn(tx, session.id)
    if len(tx.runs.live_in(session.id)) >= MOST_QUEUED:
        if turn.asker:
            why = "That was dropped, since {most} messages are waiting. Send it again later."
            raise WakefulError("rate_limited", why, most=MOST_QUEUED)
        raise WakefulError(
            "rate_limited",
            "{most_queued} messages are waiting. Let it catch up, or use `session cancel`.",
            most_queued=MOST_QUEUED,
        )
    tx.runs.add(turn)
    tx.sessions.touch(session.id, turn.scheduled_at, archived=False)


def after_turn(tx: Transaction, turn: Run, session: Session, alerts: Alerts) -> None:
    """As a run in a session is settled: log its error, and move its goal on."""
    now = alerts.now
    if turn.error is not None:
        unsaid = [] if tx.logs.has_any(turn.id) or not turn.message else [turn.message]
        said = [Entry(at=turn.scheduled_at, role="user", text=text) for text in unsaid]
        note = Entry(at=now, role="note", text=f"This turn is {turn.status}. {turn.error.message}")
        tx.logs.append(turn, session.settings.profile, [*said, note])
    if turn.cause is Cause.COMMENT and turn.status in WORKLESS:
        tx.comments.put_back(turn.id)
    if turn.goal_id is not None and (own := tx.goals.get(turn.goal_id)):
        was = own.status
        own.count(turn, now)
        tx.goals.save(own)
        if own.status is GoalStatus.BLOCKED and was is not GoalStatus.BLOCKED:
            alerts.about_goal(own)
    if goal := tx.goals.open_in(session.id):
        pursue(tx, goal, now, alerts)


def pursue(tx: Transaction, goal: Goal, now: datetime, alerts: Alerts | None = None) -> None:
    """Store a goal, with its next turn queued if it should have one, and otherwise none.

    A person's own command needs no `alerts`.
    """
    _withdraw_goal_turn(tx, goal.session_id)
    session = tx.sessions.get(goal.session_id)
    if session and goal.status is GoalStatus.ACTIVE and not tx.runs.live_in(session.id):
        if reason := goal.limit_reached(now):
            goal.set(GoalStatus.EXPIRED, reason, now)
            if alerts:
                alerts.about_goal(goal)
        else:
            turn = session.new_turn(Cause.GOAL, goal.message, now)
            turn.goal_id, turn.ready_at = goal.id, goal.next_turn_at(now)
            turn.asker = tx.runs.asker_of(goal)
            tx.runs.add(turn)
    tx.goals.save(goal)


def pause_goal(tx: Transaction, session_id: str, now: datetime) -> None:
    if goal := tx.goals.open_in(session_id):
        goal.set(GoalStatus.PAUSED, "Its session was cancelled.", now)
        pursue(tx, goal, now)


def _withdraw_goal_turn(tx: Transaction, session_id: str) -> None:
    for turn in tx.runs.live_in(session_id):
        if turn.cause is Cause.GOAL and turn.is_fresh:
            tx.runs.withdraw(turn.id)
