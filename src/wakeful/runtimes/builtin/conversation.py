"""One turn's messages: adding to them, fitting them to the model's context, and storing them."""

import hashlib
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import takewhile

from wakeful.runtimes.answer.tracker import REMINDER, readable
from wakeful.runtimes.builtin import compaction
from wakeful.runtimes.builtin.history import History, Turn
from wakeful.runtimes.builtin.models import ModelChain, TooLong
from wakeful.runtimes.builtin.wire import Message, Question, Reply
from wakeful.runtimes.prompt import shown_evidence, system_prompt, turn_context
from wakeful.runtimes.protocol import Job


class Conversation:
    def __init__(self, job: Job, models: ModelChain) -> None:
        self._job = job
        self.models = models
        self._system = job.mask(system_prompt(job))
        self._history = History()
        self._turn = Turn(is_run=job.reports, messages=[])
        self._kept: str | None = None

    async def open(self) -> None:
        """Add the turn's first message, and compact the history. Call `load_history` first."""
        job = self._job
        digest = hashlib.sha256(self._system.encode(errors="replace")).hexdigest()
        if digest != self._history.system_digest:
            self._history.system_digest = digest
            job.record.log("system", self._system)
        context = "\n\n".join(filter(None, [turn_context(job), await shown_evidence(job)]))
        job.record.log("system", job.mask(context))
        self.add({"role": "user", "text": job.mask(f"{context}\n\n{job.message}")})
        compaction.trim_results(self._history)
        if count := compaction.overflow(self._history):
            await self._compact_turns(count)
        if count or not job.reports:  # A crash must not lose a paid summary or a person's words.
            self.save()

    def add(self, message: Message) -> None:
        self._turn["messages"].append(message)

    async def next_reply(self) -> Reply:
        while True:
            messages = self._history.messages() + self._turn["messages"]
            shorten = self._way_to_shorten()
            try:
                nudge, reply = await self.models.reply(
                    self._system,
                    messages,
                    can_shorten=shorten is not None,
                    may_be_empty=self._has_answered(),
                )
            except TooLong:
                assert shorten is not None
                await shorten()
                continue
            if nudge:
                self.add(nudge)
            self.add(reply["message"])
            return reply

    def save(self) -> None:
        """Store the conversation as it stands, for the session's next turn."""
        self._store(self._history.dump(self._turn, self._job.mask))

    def restore(self) -> None:
        """No model heard this turn, so leave the session as it was."""
        if self._kept:
            self._store(self._job.history or self._history.dump(None, self._job.mask))

    def _store(self, text: str) -> None:
        if text != self._kept:
            self._kept = text
            self._job.record.keep_history(text)

    def load_history(self) -> History:
        """Open the session, and load what its earlier turns stored."""
        self._job.record.open_session()
        try:
            if self._job.history:
                self._history = History.load(self._job.history, self._job.mask)
                self._history.forget(self._job.memories)
        except ValueError:
            self._job.record.log("note", "The earlier turns cannot be read. Going on without them.")
        return self._history

    def _has_answered(self) -> bool:
        """Whether an empty reply is fine: after a reminder, or after a paused reply's text."""
        messages = self._turn["messages"]
        paused = takewhile(lambda message: message["role"] == "model", reversed(messages))
        return messages[-1]["text"] == REMINDER or any(message["text"] for message in paused)

    def _way_to_shorten(self) -> Callable[[], Awaitable[None]] | None:
        """The next way to make room, oldest text first. The turn's first message is kept."""
        steps = len(compaction.steps_of(self._turn))
        if turns := len(self._history.turns):
            return partial(self._compact_turns, (turns + 1) // 2)
        if steps > 1:
            return partial(self._compact_steps, (steps + 1) // 2)
        if longest := compaction.longest_to_cut(self._history, self._turn):
            return partial(self._cut, longest // 2)
        return partial(self._compact_steps, 1) if steps else None

    async def _compact_turns(self, count: int) -> None:
        written = await compaction.compact_turns(self._history, count, self._summarise)
        self._note_compaction(f"The oldest {count} of the turns", self._history.summary, written)

    async def _compact_steps(self, count: int) -> None:
        summary, written = await compaction.compact_steps(self._turn, count, self._summarise)
        what = f"To fit the model's context, the oldest {count} of this turn's steps"
        self._note_compaction(what, summary, written)

    async def _cut(self, limit: int) -> None:
        compaction.cut(self._history, self._turn, limit)
        note = f"To fit the model's context, results and summaries were cut to {limit} characters."
        self._job.record.log("note", note)

    def _note_compaction(self, what: str, summary: str, written: bool) -> None:
        made = "a summary" if written else "excerpts, since no summary came"
        self._job.record.log("note", f"{what} became {made}:\n{summary}")

    async def _summarise(self, question: Question, can_shorten: bool) -> str | None:
        text = await self.models.ask_optional(question, can_shorten=can_shorten)
        return text and self._job.mask(readable(text))
