"""Talking to an agent: opening a session, and sending it a message."""

from wakeful.agents.profiles import Profiles
from wakeful.domain.choices import FilePath, Origin
from wakeful.domain.compose import clean_text
from wakeful.domain.run import LIVE, Cause, Run
from wakeful.domain.run_view import FullRunView
from wakeful.domain.session import Session
from wakeful.domain.spec import BUILTIN, TaskSpec
from wakeful.domain.types import Model, option
from wakeful.engine.lookup import find_agent, find_run, find_session
from wakeful.engine.transitions import turns
from wakeful.errors import WakefulError, msg
from wakeful.ledger.transaction import Reader, Transaction
from wakeful.operations.agents.sessions import NO_SESSION, NamedSession, SessionView, session_view
from wakeful.operations.agents.workspaces import require_unarchived
from wakeful.operations.callers import origin, outsiders
from wakeful.operations.declare import Call, Repeatable, operation
from wakeful.operations.devices.paired import REMOTE_FAILS
from wakeful.operations.tasks import named_hosts
from wakeful.operations.tasks.runs import view_of

_BAD_PROMPT = ("prompt_empty", "prompt_too_large")


class Saying(Repeatable):
    prompt: str = option("The message.", "TEXT", default=..., style="text")
    wait: bool = option("Wait for the answer.", default=False, style="switch")


class Start(Saying):
    agent: FilePath | None = option("The agent (default: the current folder's).", "ID")
    origin: Origin | None = None


class Send(Saying, NamedSession):
    pass


class TurnReply(Model):
    session: SessionView
    run: FullRunView


@operation(
    "session start",
    'wakeful session start --agent api --prompt "Why is the build red?" --wait',
    fails=("agent_not_found", "agent_archived", *_BAD_PROMPT, *REMOTE_FAILS, "device_unconfirmed"),
)
async def start(call: Call, given: Start) -> TurnReply:
    """Start a conversation with an agent. It returns once the message is stored.

    The session takes the agent's model, permissions and profile, and keeps them. With the id of
    a paired device's agent, it runs on that device.
    """
    prompt = clean_text("prompt", given.prompt)

    def write(tx: Transaction) -> Run:
        session = open_session(call, tx, given.agent, given.origin, prompt)
        return _send(call, tx, session, prompt)

    return await turn_reply(call, await call.engine.write(write), wait=given.wait)


def open_session(
    call: Call, tx: Transaction, agent_name: str | None, caller: Origin | None, about: str
) -> Session:
    parts, now = call.engine.parts, call.engine.clock.now()
    agent = (
        find_agent(tx, agent_name) if agent_name else origin.current_workspace(call, tx, caller)[1]
    )
    if agent is None:
        message = msg(
            "This folder is no agent. Give --agent, or run `wakeful agent create --workspace .`."
        )
        raise WakefulError("agent_not_found", message)
    require_unarchived(agent)
    model = agent.model
    if agent.runtime == BUILTIN:
        model = (
            model or Profiles(parts.home).find(agent.profile).model or parts.settings.get().model
        )
    spec = TaskSpec(
        name=agent.name,
        workspace=agent.workspace,
        profile=agent.profile,
        runtime=agent.runtime,
        model=model,
        permission_mode=agent.permission_mode,
        tz=origin.default_zone(caller),
        path=origin.default_path(call, caller),
        outsider=call.is_limited,
    )
    if call.is_limited:
        outsiders.require_plain(tx, call, spec)
    spec.named_hosts = named_hosts.of_new_session(call, spec, about)
    title = parts.mask(" ".join(about[:1000].split()))[:60]
    session = Session(
        title=title, spec=spec, agent_id=agent.agent_id, created_at=now, updated_at=now
    )
    tx.sessions.add(session)
    return session


@operation(
    "session send",
    'wakeful session send ses_3f9a61c07b2e --prompt "And on main?" --wait',
    fails=(*NO_SESSION, *_BAD_PROMPT, "rate_limited", *REMOTE_FAILS, "device_unconfirmed"),
)
async def send(call: Call, given: Send) -> TurnReply:
    """Add a message to a session, also to that of a task's run.

    It returns once the message is stored. Messages to a busy session wait, in order.
    """
    prompt = clean_text("prompt", given.prompt)
    turn = await call.engine.write(lambda tx: _send(call, tx, find_session(tx, given.id), prompt))
    return await turn_reply(call, turn, wait=given.wait)


def _send(call: Call, tx: Transaction, session: Session, prompt: str) -> Run:
    named_hosts.note_message(call, tx, session, prompt)
    turn = session.new_turn(Cause.MESSAGE, call.engine.parts.mask(prompt), call.engine.clock.now())
    turns.send(tx, session, turn)
    return turn


async def turn_reply(call: Call, turn: Run, *, wait: bool) -> TurnReply:
    def read(tx: Reader) -> TurnReply | None:
        run = find_run(tx, turn.id)
        if wait and run.status in LIVE:
            return None
        session = find_session(tx, turn.session_id or "")
        return TurnReply(session=session_view(session), run=view_of(tx, run))

    return await call.engine.ledger.until(turn.id, read)
