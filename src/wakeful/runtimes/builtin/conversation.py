"""A run's exchange with its models: retries, the fallback, and what it all costs."""

import asyncio
import random
from collections.abc import Sequence
from dataclasses import dataclass

from wakeful.config.models import Endpoint
from wakeful.domain.run import Usage
from wakeful.errors import WakefulError
from wakeful.runtimes.builtin.tools.offer import Offer
from wakeful.runtimes.builtin.wire import Fault, Message, Reply
from wakeful.runtimes.builtin.worker_link import WorkerLink
from wakeful.runtimes.protocol import Recorder

RETRY_WAITS = (0.5, 1.0, 2.0, 4.0)
LONGEST_RETRY_AFTER = 120.0


class LastingError(WakefulError):
    """A model's error that will come again until someone mends its cause."""


@dataclass
class Candidate:
    """A model that may answer, and the tools that it gets."""

    endpoint: Endpoint
    offer: Offer


class Conversation:
    def __init__(
        self, worker: WorkerLink, candidates: Sequence[Candidate], system: str, record: Recorder
    ) -> None:
        self._worker = worker
        self._candidates = list(candidates)
        self._system = system
        self._record = record
        self._messages: list[Message] = []
        self._usage = Usage(cost_usd=0)
        self._reached = False
        self._given_up: list[str] = []

    @property
    def speaker(self) -> Candidate:
        return self._candidates[0]

    def add(self, message: Message) -> None:
        self._messages.append(message)

    async def next_reply(self) -> Reply:
        """Raises `offline` if no model has been reached in all the run, else `model_error`."""
        while (answer := await self._ask_patiently())["kind"] != "reply":
            self._given_up.append(f"{answer['cause']} {answer['fix']}")
            if len(self._candidates) == 1:
                code = "model_error" if self._reached else "offline"
                kind = LastingError if answer["kind"] == "lasting" else WakefulError
                raise kind(code, " The fallback failed too: ".join(self._given_up))
            del self._candidates[0]
            self._note(answer, f"Going on with {self.speaker.endpoint.name}.")
        self.add(answer["message"])
        self._spend(answer)
        return answer

    async def _ask_patiently(self) -> Reply | Fault:
        waits = list(RETRY_WAITS)
        while True:
            speaker = self.speaker
            question = speaker.offer.question(self._system, self._messages)
            answer = await self._worker.ask(speaker.endpoint, question)
            self._reached |= answer["kind"] != "unreachable"
            if answer["kind"] == "reply" or answer["kind"] == "lasting" or not self._reached:
                return answer
            if answer["kind"] == "search_refused":
                if not (offer := speaker.offer.without_own_search()):
                    return answer
                speaker.offer = offer
                self._note(answer, "Going on without the provider's web search.")
                continue
            if not waits:
                return answer
            # The spread keeps runs that failed together from returning together.
            wait = waits.pop(0) * random.uniform(0.75, 1)
            if answer["retry_after"] is not None:
                wait = answer["retry_after"]
            if wait > LONGEST_RETRY_AFTER:
                answer["cause"] += f" It asks for a wait of {wait:.0f} seconds."
                return answer
            self._note(answer, f"Trying again in {wait:.1f} seconds.")
            await asyncio.sleep(wait)

    def _note(self, fault: Fault, then: str) -> None:
        self._record.log("note", f"{fault['cause']} {then}")

    def _spend(self, reply: Reply) -> None:
        before, cost = self._usage, reply["cost_usd"]
        self._usage = Usage(
            input_tokens=before.input_tokens + reply["input_tokens"],
            output_tokens=before.output_tokens + reply["output_tokens"],
            # A sum with a part missing would pass for the whole.
            cost_usd=None if cost is None or before.cost_usd is None else before.cost_usd + cost,
        )
        self._record.spend(self.speaker.endpoint.name, self._usage)
