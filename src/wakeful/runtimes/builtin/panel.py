"""The models that may answer in a run: retries, the fallback, and what it all costs."""

import asyncio
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from wakeful.config.models import Endpoint
from wakeful.domain.budget import CachedUsage
from wakeful.domain.run import Usage
from wakeful.errors import WakefulError
from wakeful.processes.peer import Hear
from wakeful.runtimes.builtin.toolset import ToolSet
from wakeful.runtimes.builtin.wire import Fault, Message, Paid, Question, Reply, UserMessage
from wakeful.runtimes.builtin.worker_link import WorkerLink
from wakeful.runtimes.protocol import Recorder

RETRY_WAITS = (0.5, 1.0, 2.0, 4.0)
LONGEST_RETRY_AFTER = 120.0
_LASTING = ("lasting", "too_long")
_RETRIED = ("unreachable", "passing", "search_refused")
NUDGES = {
    "empty": "Your last reply was empty. Go on with the task, or say why you cannot.",
    "unusable": "Your last reply could not be used. Go on with the task, with any tool call well "
    "formed, or say why you cannot.",
}


class LastingError(WakefulError):
    """A model's error that will come again until someone mends its cause."""


class TooLong(Exception):
    """The conversation does not fit the model's context."""


@dataclass
class Candidate:
    """A model that may answer, and the tools that it gets."""

    endpoint: Endpoint
    offer: ToolSet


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
        self._saved_tokens = 0
        self._reached = False
        self._given_up: list[str] = []

    @property
    def speaker(self) -> Candidate:
        return self._candidates[0]

    async def reply(
        self, system: str, messages: list[Message], *, can_shorten: bool, may_be_empty: bool
    ) -> tuple[UserMessage | None, Reply]:
        """The reply, after the nudge that it took, if any.

        Raises `offline` if no model has been reached in all the run, else `empty_reply` or
        `model_error`.
        """
        while True:
            nudge, answer = await self._coax(system, messages, may_be_empty)
            if answer["kind"] == "reply":
                return nudge, answer
            if answer["kind"] == "too_long" and can_shorten:
                raise TooLong
            self._given_up.append(f"{answer['cause']} {answer['fix']}")
            if len(self._candidates) == 1:
                code = "empty_reply" if answer["kind"] == "empty" else "model_error"
                kind = LastingError if answer["kind"] in _LASTING else WakefulError
                message = " The fallback failed too: ".join(self._given_up)
                raise kind(code if self._reached else "offline", message)
            del self._candidates[0]
            self._note(answer, f"Going on with {self.speaker.endpoint.name}.")

    async def aside(self, question: Question, *, can_shorten: bool) -> str | None:
        """The answer to a question that the run can do without. No model is given up over it."""
        for candidate in self._candidates:
            answer = await self._ask_patiently(candidate, lambda _: question)
            if answer["kind"] == "too_long" and can_shorten:
                raise TooLong
            if answer["kind"] != "reply":
                self._note(answer, "Going on without its answer.")
            elif answer["text"] and answer["ending"] == "whole":
                return answer["text"]
        return None

    async def _coax(
        self, system: str, messages: list[Message], may_be_empty: bool
    ) -> tuple[UserMessage | None, Reply | Fault]:
        """A reply that is of no use is asked for again, and then once more with a nudge."""

        async def ask(*more: Message) -> Reply | Fault:
            answer = await self._ask_patiently(
                self.speaker, lambda offer: offer.question(system, [*messages, *more]), self._hear
            )
            return answer if may_be_empty else refuse_empty(answer, self.speaker.endpoint)

        answer = await ask()
        if answer["kind"] != "reply" and answer["kind"] in NUDGES:
            self._note(answer, "Trying again.")
            answer = await ask()
        if answer["kind"] != "reply" and answer["kind"] in NUDGES:
            nudge = UserMessage(role="user", text=NUDGES[answer["kind"]])
            self._note(answer, f"Telling it: {nudge['text']}")
            return nudge, await ask(nudge)
        return None, answer

    async def _ask_patiently(
        self, speaker: Candidate, question: Callable[[ToolSet], Question], hear: Hear = None
    ) -> Reply | Fault:
        waits = list(RETRY_WAITS)
        while True:
            self._record.require_budget()
            answer = await self._worker.ask(
                speaker.endpoint, question(speaker.offer), hear, partial(self._spend, speaker)
            )
            self._reached |= answer["kind"] != "unreachable"
            if answer["kind"] == "reply" or answer["kind"] not in _RETRIED or not self._reached:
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

    def _spend(self, speaker: Candidate, paid: Paid) -> None:
        before, cost = self._usage, paid["cost_usd"]
        usage = self._usage = Usage(
            input_tokens=before.input_tokens + paid["input_tokens"],
            output_tokens=before.output_tokens + paid["output_tokens"],
            # A sum with a part missing would pass for the whole.
            cost_usd=None if cost is None or before.cost_usd is None else before.cost_usd + cost,
        )
        self._saved_tokens += paid["saved_tokens"]
        if self._saved_tokens:
            usage = CachedUsage(**dict(usage), saved_tokens=self._saved_tokens)
        self._record.spend(speaker.endpoint.name, usage)


def refuse_empty(answer: Reply | Fault, endpoint: Endpoint) -> Reply | Fault:
    """A reply with no words and no call becomes a fault."""
    if answer["kind"] != "reply" or answer["text"] or answer["calls"]:
        return answer
    if answer["ending"] != "whole":
        return answer
    cause, fix = f"{endpoint.name} replied with nothing.", "Try again, or choose another model."
    return Fault(kind="empty", cause=cause, fix=fix, retry_after=None, paid=answer["paid"])
