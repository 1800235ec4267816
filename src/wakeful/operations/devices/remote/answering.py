"""What a paired device may ask of this host.

It is an outside caller, with a token that is tied to one open agent and lasts for one call. So it
is held to the rules of `outsiders`, and is named in the audit.
"""

import asyncio
from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Any

from wakeful.devices import pairing
from wakeful.devices.roster import Device, Opening, Turn
from wakeful.devices.station import HELLO, Station
from wakeful.devices.wire import Data, Line, Request
from wakeful.domain.agent import Agent, is_sandboxed
from wakeful.domain.run import LIVE
from wakeful.domain.session import Session
from wakeful.domain.spec import FREEDOM
from wakeful.domain.token import Token
from wakeful.domain.types import Model
from wakeful.engine.lookup import find_agent, find_run
from wakeful.engine.transitions.turns import MOST_QUEUED
from wakeful.errors import WakefulError, msg
from wakeful.ledger.tables.logs import SPOKEN
from wakeful.ledger.transaction import Reader
from wakeful.operations.agents import sessions, talking
from wakeful.operations.agents import workspaces as agents
from wakeful.operations.catalog import OPERATIONS
from wakeful.operations.declare import Call, cursor_text
from wakeful.operations.devices.paired import RELAYED
from wakeful.operations.perform import perform
from wakeful.operations.tasks.runs import Log

OPEN_AGENTS, AWAIT_TURN = "agent list", "turn"
_OPERATIONS = {it.name: it for it in OPERATIONS if it.name in RELAYED}
_UNPAIRED = "This host is not paired with it any more. Pair again with `wakeful device invite`."


async def answer(station: Station, line: Line, request: Request) -> Data:
    if request.call == pairing.PAIR:
        return await station.to_the_end(pairing.admit(station, line, request))
    if (device := station.roster.holder_of(line.certificate or b"")) is None:
        raise WakefulError("device_unpaired", _UNPAIRED)
    if request.call == pairing.GOODBYE:
        await station.to_the_end(pairing.note_departure(station, device))
        return {}
    await station.to_the_end(pairing.note_address(station, device, line, request))
    if request.call == HELLO:
        return {}
    if request.call == OPEN_AGENTS:
        return (await _open_agents(station, device)).model_dump(mode="json")
    if request.call not in (*RELAYED, AWAIT_TURN):
        raise WakefulError("forbidden", "A paired device may only talk to open agents.")
    visit = await station.engine.ledger.read(lambda tx: _visit(tx, station, device, request))
    return (await visit.while_welcome(_serve(visit, request))).model_dump(mode="json")


@dataclass(frozen=True)
class _Visit:
    station: Station
    device: Device
    agent: Agent
    session: Session | None

    def opening(self) -> Opening:
        """As it is at this moment."""
        roster = self.station.roster
        if roster.holder_of(self.device.certificate) is None:
            raise WakefulError("device_unpaired", _UNPAIRED)
        if opening := roster.open_to(self.device.id).get(self.agent.agent_id):
            return opening
        raise WakefulError("agent_not_found", "Its owner has closed the agent.")

    @property
    def call(self) -> Call:
        token = Token(
            id=self.device.id,
            name=self.device.name,
            scopes=["sessions", "read"],
            agents=[self.agent.agent_id],
            unconfined=self.opening().unconfined,
            created_at=self.device.paired_at,
        )
        return Call(self.station.engine, None, same_machine=False, token=token)

    async def while_welcome(self, work: Coroutine[Any, Any, Model]) -> Model:
        working = asyncio.create_task(work)
        try:
            while not working.done():
                changed = asyncio.create_task(self.station.changed.wait())
                try:
                    await asyncio.wait([working, changed], return_when=asyncio.FIRST_COMPLETED)
                finally:
                    changed.cancel()
                self.opening()
            return working.result()
        finally:
            working.cancel()


def _visit(tx: Reader, station: Station, device: Device, request: Request) -> _Visit:
    """What is closed is answered like what does not exist."""
    key = RELAYED.get(request.call, "id")
    named, session = str(request.fields.get(key))[:200], None
    is_agent = key == "agent" or request.call == "agent show"
    if request.call in ("run logs", AWAIT_TURN):
        named = ((run := tx.runs.get(named)) and run.session_id) or ""
    if not is_agent:
        found = tx.sessions.conversations(1, None, id=named).items if named else []
        session = found[0] if found else None
        named = session.agent_id if session else ""
    if named in station.roster.open_to(device.id):
        return _Visit(station, device, find_agent(tx, named), session)
    raise WakefulError(
        "agent_not_found" if is_agent else "session_not_found",
        "No such {value} is open to this host. Its owner may have closed the agent, and can open "
        "it there with `wakeful agent open`.",
        value="agent" if is_agent else "session",
    )


async def _serve(visit: _Visit, request: Request) -> Model:
    call, ledger = visit.call, visit.station.engine.ledger
    if request.call == AWAIT_TURN:
        turn = await ledger.read(lambda tx: find_run(tx, request.fields["id"]))
        return await talking.turn_reply(call, turn, wait=True)
    operation = _OPERATIONS[request.call]
    given: Any = operation.validate(request.fields)
    for name in ("tools", "task", "origin", "wait"):
        if getattr(given, name, None):
            raise WakefulError("forbidden", "--{name} is not open to a paired device.", name=name)
    if operation.name == "session list":
        page = await ledger.read(
            lambda tx: tx.sessions.conversations(
                given.limit, given.cursor, agent_id=visit.agent.agent_id
            )
        )
        views = list(map(sessions.session_view, page.items))
        return sessions.SessionList(items=views, next_cursor=cursor_text(page.next_cursor))
    if not operation.reads:
        return await visit.station.to_the_end(_say(visit, request))
    reply = await perform(call, operation, request.fields)
    if isinstance(reply, Log):  # Tool calls and context hold files, memories and skills.
        reply.items = [it for it in reply.items if it.role in (*SPOKEN, "note")]
    return reply


async def _say(visit: _Visit, request: Request) -> Model:
    """Under the roster's lock, so that access ends either before a turn or with it."""

    def still_live(tx: Reader) -> list[Turn]:
        found = ((it, tx.runs.get(it.run_id)) for it in roster.turns)
        return [turn for turn, run in found if run and run.status in LIVE]

    async with visit.station.editing() as roster:
        _require_agents_own_configuration(visit)
        roster.turns = await visit.station.engine.ledger.read(still_live)
        if sum(it.device_id == visit.device.id for it in roster.turns) >= MOST_QUEUED:
            raise WakefulError(
                "rate_limited",
                "{most_queued} messages from this host are waiting. Let it catch up.",
                most_queued=MOST_QUEUED,
            )
        reply = await perform(visit.call, _OPERATIONS[request.call], request.fields)
        run_id = reply.model_dump()["run"]["id"]  # A replayed reply has no typed fields.
        turn = Turn(run_id=run_id, device_id=visit.device.id, agent_id=visit.agent.agent_id)
        if turn not in roster.turns:
            roster.turns.append(turn)
    return reply


def _require_agents_own_configuration(visit: _Visit) -> None:
    agent, mode = visit.agent, visit.agent.permission_mode or "workspace"
    spec = visit.session and visit.session.spec
    if not (visit.opening().unconfined or is_sandboxed((spec or agent).runtime, mode)):
        message = msg("The mode full, or an external agent, needs `agent open --unconfined` there.")
        raise WakefulError("forbidden", message)
    if spec and (FREEDOM[spec.mode] > FREEDOM[mode] or spec.profile != agent.profile):
        message = msg(
            "That session has permissions or a profile that its agent has lost. Start anew."
        )
        raise WakefulError("forbidden", message)


async def _open_agents(station: Station, device: Device) -> Model:
    found = await station.engine.ledger.read(
        lambda tx: tx.agents.all(list(station.roster.open_to(device.id)))
    )
    call, still_open = Call(station.engine, None, False), station.roster.open_to(device.id)
    views = [agents.agent_view(call, it) for it in found if it.agent_id in still_open]
    return agents.AgentList(items=views, next_cursor=None)
