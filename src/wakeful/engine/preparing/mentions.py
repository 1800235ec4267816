"""Bringing in the Things that a run's prompt mentions."""

from wakeful.agents.briefing import quoted_notes
from wakeful.agents.things import describe, things_in
from wakeful.domain.thing import might_mention
from wakeful.engine.parts import Parts
from wakeful.engine.running.start import Started
from wakeful.ledger.transaction import Transaction


async def bring_in_things(parts: Parts, started: Started) -> str:
    """What the run is told of them. It is also linked to each."""
    prompt = started.spec.prompt or ""
    if started.has_outsider or not might_mention(prompt):
        return ""
    profile, now = started.spec.profile, parts.clock.now()
    found = await parts.ledger.read(lambda tx: things_in(tx, profile, prompt))
    if not found:
        return ""

    def write(tx: Transaction) -> str:
        things = list(filter(None, (tx.things.get(profile, id=it.id) for it in found)))
        told = describe(tx, things, now)
        for thing in things:
            tx.things.link(thing, "run", started.run.id, "", now)
        return quoted_notes({"things": told})

    return await parts.ledger.write(write)
