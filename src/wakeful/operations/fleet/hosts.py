"""The hosts that share the ledger: how they are, and taking one out of service."""

import asyncio
from datetime import datetime

from wakeful import __version__
from wakeful.domain.choices import Short
from wakeful.domain.host import HostState
from wakeful.domain.types import Duration, Instant, Model, option
from wakeful.errors import WakefulError, did_you_mean
from wakeful.ledger.transaction import Reader
from wakeful.operations.declare import Call, Nothing, operation

_REFUSALS = ("fleet_not_configured", "host_not_found")
_LOOK_AGAIN = 0.2


class HostView(Model):
    name: str
    state: HostState
    is_this: bool
    """Whether it is the host that answers."""
    url: str
    version: str
    labels: list[str]
    running: int
    capacity: int
    watches: int | None
    """The tasks whose checks or file events it looks after."""
    sends: bool
    """Whether it sends the outbox."""
    started_at: Instant
    last_seen_at: Instant


class FleetStatus(Model):
    is_fleet: bool
    """False for a host on its own, which is then the only item."""
    ledger: str
    now: Instant
    takeover: Duration | None
    queued: int
    items: list[HostView]
    warnings: list[str]


class NamedHost(Model):
    name: Short | None = option("The host's name (default: this one).", "HOST", style="positional")


class Drain(NamedHost):
    wait: bool = option("Return when its runs have finished.", default=False, style="switch")


class HostReply(Model):
    host: HostView
    changed: bool
    warnings: list[str]


@operation("fleet status", "wakeful fleet status", reads=True)
async def status(call: Call, given: Nothing) -> FleetStatus:
    """List the hosts that share this ledger, with their state and their load."""
    parts = call.engine.parts

    def read(tx: Reader) -> FleetStatus:
        now, is_fleet = parts.clock.now(), parts.cluster.is_fleet
        live = tx.runs.live_counts()
        return FleetStatus(
            is_fleet=is_fleet,
            ledger=parts.ledger.where,
            now=now,
            takeover=parts.settings.get().fleet_takeover if is_fleet else None,
            queued=live.get("queued", 0),
            items=_views(call, tx) if is_fleet else [_alone(call, live.get("running", 0), now)],
            warnings=parts.cluster.warnings(),
        )

    return await parts.ledger.read(read)


@operation("fleet drain", "wakeful fleet drain build-2 --wait", fails=_REFUSALS, slow=True)
async def drain(call: Call, given: Drain) -> HostReply:
    """Have a host take no new work. Its live runs finish, and it still answers requests.

    It stays drained through a restart, until `fleet resume`.
    """
    reply = await _set_draining(call, given, True)
    while given.wait and reply.host.running:
        await asyncio.sleep(_LOOK_AGAIN)
        reply.host = await call.engine.ledger.read(
            lambda tx: _find(_views(call, tx), reply.host.name)
        )
    return reply


@operation("fleet resume", "wakeful fleet resume build-2", fails=_REFUSALS)
async def resume(call: Call, given: NamedHost) -> HostReply:
    """Let a drained host take work again."""
    return await _set_draining(call, given, False)


async def _set_draining(call: Call, given: NamedHost, draining: bool) -> HostReply:
    parts = call.engine.parts
    if not parts.cluster.is_fleet:
        raise WakefulError(
            "fleet_not_configured",
            "This host is on its own, so no other could take its work. Use `wakeful pause`, or "
            "`wakeful host restart --drain`. A fleet needs database_url and the fleet extra.",
        )
    from wakeful.ledger.fleet.transaction import FleetTransaction

    def write(tx: Reader) -> HostReply:
        fleet, name = FleetTransaction(tx), _find(_views(call, tx), given.name or parts.name).name
        changed = fleet.hosts.all(gone=True)[name].draining != draining
        fleet.hosts.set_draining(name, draining)
        fleet.jobs.withdraw()  # Some may be waiting for that very host.
        views = _views(call, tx)
        idle = "No host takes work now. Runs wait in the queue until `wakeful fleet resume`."
        warnings = [] if any(view.state == "up" for view in views) else [idle]
        return HostReply(host=_find(views, name), changed=changed, warnings=warnings)

    return await call.engine.write(write)


def _find(views: list[HostView], name: str) -> HostView:
    for view in views:
        if view.name.lower() == name.strip().lower():
            return view
    hint = did_you_mean(name, [view.name for view in views]) or " See `wakeful fleet status`."
    raise WakefulError(
        "host_not_found", "No host of the fleet is named {name!r}.{hint}", name=name, hint=hint
    )


def _views(call: Call, tx: Reader) -> list[HostView]:
    from wakeful.ledger.fleet.transaction import FleetTransaction

    fleet, parts = FleetTransaction(tx), call.engine.parts
    watches, senior = fleet.keepers.counts(), fleet.hosts.senior()
    return [
        HostView.of(
            host.card,
            name=name,
            state=host.state(parts.clock.now()),
            is_this=name == parts.name,
            running=host.running,
            watches=watches[name],
            sends=host.worker == senior,
            last_seen_at=host.seen_at,
        )
        for name, host in fleet.hosts.all(gone=True).items()
    ]


def _alone(call: Call, running: int, now: datetime) -> HostView:
    engine, settings = call.engine, call.engine.parts.settings.get()
    return HostView(
        name=engine.parts.name,
        state="stopping" if engine.dispatcher.stopping else "up",
        is_this=True,
        url=engine.parts.url,
        version=__version__,
        labels=settings.host_labels,
        running=running,
        capacity=settings.max_concurrent_runs,
        watches=None,
        sends=True,
        started_at=engine.started_at,
        last_seen_at=now,
    )
