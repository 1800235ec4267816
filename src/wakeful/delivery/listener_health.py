"""Why a channel that listens may be silent. `doctor`, `status` and the pages all ask here."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Literal

from wakeful.config.channels import Channel
from wakeful.delivery.routes import Routes
from wakeful.domain.chat import Health
from wakeful.domain.spec import BUILTIN
from wakeful.domain.times import say_time
from wakeful.domain.types import Instant, MessageText, Model, Problem
from wakeful.errors import msg
from wakeful.ledger.transaction import Reader

State = Literal["starting", "listening", "down", "refused", "deaf"]

_DEAFNESS_SHOWN, _RESTART_SHOWN = timedelta(days=1), timedelta(minutes=5)


class ListenerView(Model):
    state: State
    """`refused` needs the owner. `down` and `deaf` may mend by themselves. All are tried again."""
    since: Instant | None = None
    host: str | None = None
    warning: str | None = None
    trouble: Problem | None = None
    """Why it was last started again, even if it has since recovered."""
    troubled_at: Instant | None = None


class ChatProblem(Problem):
    channel: str
    level: Literal["fault", "warning", "past"]
    """What is `past` has mended by itself, and needs nobody."""

    @property
    def named(self) -> MessageText:
        return msg("Channel {name}: {problem}", name=self.channel, problem=self.message)


def listener_of(tx: Reader, channel: Channel) -> ListenerView | None:
    if not (channel.listen and channel.account):
        return None
    if (health := tx.listeners.health(channel.account)) is None:
        return ListenerView(state="starting")
    if health.troubled_at and channel.created_at and health.troubled_at < channel.created_at:
        health.trouble = health.troubled_at = None  # That was with its earlier URL.
    return ListenerView.of(health, state=_state(health))


def _state(health: Health) -> State:
    if health.is_listening:
        return "listening"
    if health.is_starting or health.trouble is None:
        return "starting"
    if health.is_refused:
        return "refused"
    return "deaf" if health.trouble.code == "listener_deaf" else "down"


def problems_of(tx: Reader, routes: Routes, channel: Channel, now: datetime) -> list[ChatProblem]:
    if (listener := listener_of(tx, channel)) is None:
        return []
    found = (*_of_listener(listener, channel.tz, now), *_of_choices(tx, routes, channel))
    return [
        ChatProblem(channel=channel.name, level=level, code=code, message=message)
        for level, code, message in found
    ]


def chat_problems(tx: Reader, routes: Routes, now: datetime) -> list[ChatProblem]:
    """The first problem of each channel that needs its owner."""
    each = (problems_of(tx, routes, it, now) for it in routes.channels.all())
    present = ([it for it in problems if it.level != "past"] for problems in each)
    return [problems[0] for problems in present if problems]


_Found = Iterator[tuple[Literal["fault", "warning", "past"], str, str]]


def _of_listener(it: ListenerView, zone: str, now: datetime) -> _Found:
    if it.warning:
        yield "warning", "listener_warning", it.warning
    if not (it.trouble and it.troubled_at and it.since):
        return
    code, why = it.trouble.code, it.trouble.message
    if it.state not in ("listening", "starting"):
        since = say_time(it.since, zone)
        words = msg("It has heard nothing since {since}. {why}", since=since, why=why)
        if it.state == "deaf":
            words = msg("{words} It keeps trying. If this lasts, check the network.", words=words)
        elif it.state == "down":
            words = msg("{words} It keeps trying.", words=words)
        yield "fault", code, words
    elif now - it.troubled_at < (_DEAFNESS_SHOWN if code == "listener_deaf" else _RESTART_SHOWN):
        words = msg(
            "Its listener was started again on {when}. {why} If this keeps happening, check the "
            "network and any proxy.",
            when=say_time(it.troubled_at, zone),
            why=why,
        )
        yield "past", code, words


def _of_choices(tx: Reader, routes: Routes, channel: Channel) -> _Found:
    name, agent = channel.name, tx.agents.get(channel.agent or "")
    if channel.agent and (agent is None or agent.archived_at):
        words = msg(
            "Its agent {agent} is archived or gone, so only replies to results are answered. Run "
            "`wakeful channel update {name}` with `--agent ID` or `--clear agent`.",
            agent=agent.name if agent else channel.agent,
            name=name,
        )
        yield "fault", "agent_archived" if agent else "agent_not_found", words
    if not channel.allow_from:
        words = msg(
            "Nobody is allowed to talk to it. Run `wakeful channel pair {name}`.", name=name
        )
        yield "warning", "nobody_allowed", words
    if channel.home is None:
        words = msg(
            "It has no chat to send to yet. Run `wakeful channel pair {name}`, and send the code "
            "in the chat that it should use.",
            name=name,
        )
        yield "warning", "chat_missing", words
    if not (routes.settings.get().model or (agent and (agent.model or agent.runtime != BUILTIN))):
        words = msg("No model is set, so only buttons and commands work. Run `wakeful init`.")
        yield "warning", "model_not_configured", words
