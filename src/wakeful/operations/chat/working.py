"""What a person sees until their answer comes: a sign of work, or else why there is none."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from wakeful.delivery.outbox import Outbox
from wakeful.domain.run import LIVE, Run
from wakeful.engine.clock import Clock
from wakeful.engine.transitions.chat_answers import tell_of_delay, why_delayed
from wakeful.ledger.faults import LedgerFault
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.transaction import Reader
from wakeful.operations.chat.hearing import Hearing

_LOOK_AGAIN = 5.0
_LONGEST = 3600.0


@dataclass
class WorkSigns:
    ledger: Ledger
    clock: Clock
    outbox: Outbox

    async def show(self, it: Hearing, run_id: str) -> None:
        """Until the turn is over."""
        bots, has_sign = self.outbox.router.bots, True
        is_at_work: bool | None = True
        with suppress(TimeoutError, LedgerFault):
            async with asyncio.timeout(_LONGEST):
                while is_at_work is not None:
                    lasts = None
                    if is_at_work and has_sign:
                        has_sign = bool(lasts := await bots.show_working(it.channel, it.heard))
                    await asyncio.sleep(lasts or _LOOK_AGAIN)
                    is_at_work = await self.look(run_id)

    async def look(self, run_id: str) -> bool | None:
        """Whether the turn is at work, or None if it is over. The person is told of a delay."""

        def read(tx: Reader) -> tuple[Run | None, str | None]:
            turn = tx.runs.get(run_id)
            if turn and turn.asker and turn.asker.handed_to:
                turn = tx.runs.get(turn.asker.handed_to)
            if turn is None or turn.status not in LIVE:
                return None, None
            return turn, why_delayed(tx, turn, self.clock.now())

        turn, why = await self.ledger.read(read)
        if turn is None:
            return None
        if why:
            routes, now = self.outbox.routes, self.clock.now()
            await self.ledger.write(lambda tx: tell_of_delay(tx, routes, turn, why, now))
        return not (why or turn.question)
