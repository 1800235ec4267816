"""The models that may answer in a run: retries, the fallback, and what it all costs."""

import asyncio
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from wakeful.config.models import Endpoint
from wakeful.domain.run import Usage
from wakeful.errors import WakefulError
from wakeful.processes.peer import Hear
from wakeful.runtimes.builtin.tools.offer import Offer
from wakeful.runtimes.builtin.wire import Fault, Message, Question, Reply
from wakeful.runtimes.builtin.worker_link import WorkerLink
from wakeful.runtimes.protocol import Recorder

RETRY_WAITS = (0.5, 1.0, 2.0, 4.0)
LONGEST_RETRY_AFTER = 120.0
_LASTING = ("lasting", "too_long")


class LastingError(WakefulError):
    """A model's error that will come again until someone mends its cause."""


class TooLong(Exception):
    """The conversation does not fit the model's context."""


@dataclass
class Candidate:
    """A model that may answer, and the tools that it gets."""

    endpoint: Endpoint
    offer: Offer


class Panel:
    def __init__(
        self,
        worker: WorkerLink,
        candidates: Sequence[Candidate],
        record: Recorder,
        *,
        streams: bool,
    ) -> None:
        self._worker = worker
        self._candidates = list(candidates)
        self._record = record
        self._hear = record.hear if streams else None
        self._usage = Usage(cost_usd=0)
        self._reached = False
        self._given_up: list[str] = []

    @property
    def speaker(self) -> Candidate:
        return self._candidates[0]

    async def reply(self, system: str, messages: list[Message], can_shorten: bool) -> Reply:
        """Raises `offline` if no model has been reached in all the run, else `model_error`."""
        while True:
            answer = await self._ask_patiently(
                self.speaker, lambda o: o.question(system, messages), self._hear
            )
            if answer["kind"] == "reply":
                return answer
            if answer["kind"] == "too_long" and can_shorten:
                raise TooLong
            self._given_up.append(f"{answer['cause']} {answer['fix']}")
            if len(self._candidates) == 1:
                code = "model_error" if self._reached else "offline"
                kind = LastingError if answer["kind"] in _LASTING else WakefulError
                raise kind(code, " The fallback failed too: ".join(self._given_up))
            del self._candidates[0]
            self._note(answer, f"Going on with {self.speaker.endpoint.name}.")

    async def aside(self, question: Question) -> str | None:
        """The answer to a question that the run can do without. No model is given up over it."""
        for candidate in self._candidates:
            answer = await self._ask_patiently(candidate, lambda _: question)
            if answer["kind"] != "reply":
                self._note(answer, "Going on without its answer.")
            elif answer["text"] and answer["ending"] == "whole":
                return answer["text"]
        return None

    async def _ask_patiently(
        self, speaker: Candidate, question: Callable[[Offer], Question], hear: Hear = None
    ) -> Reply | Fault:
        waits = list(RETRY_WAITS)
        while True:
            self._record.require_budget()
            answer = await self._worker.ask(speaker.endpoint, question(speaker.offer), hear)
            self._reached |= answer["kind"] != "unreachable"
            if answer["kind"] == "reply":
                self._spend(speaker, answer)
                return answer
            if answer["kind"] in _LASTING or not self._reached:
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

    def _spend(self, speaker: Candidate, reply: Reply) -> None:
        before, cost = self._usage, reply["cost_usd"]
        self._usage = Usage(
            input_tokens=before.input_tokens + reply["input_tokens"],
            output_tokens=before.output_tokens + reply["output_tokens"],
            # A sum with a part missing would pass for the whole.
            cost_usd=None if cost is None or before.cost_usd is None else before.cost_usd + cost,
        )
        self._record.spend(speaker.endpoint.name, self._usage)
