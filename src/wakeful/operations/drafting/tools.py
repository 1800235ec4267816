"""The tools `propose_task` and `ask`. They write notes for the person, and never a task."""

import asyncio
from dataclasses import dataclass
from typing import Any

from wakeful.delivery.routes import Routes
from wakeful.domain.choices import Origin
from wakeful.domain.task import Task
from wakeful.drafting.instructions import QUESTION, RETRY, WHEN
from wakeful.drafting.proposal import (
    PARAMETERS,
    TIME_NOT_GIVEN,
    Proposal,
    read_proposal,
    require_asked_for,
    require_quoted_times,
)
from wakeful.engine.live import LiveRun
from wakeful.engine.preparing.preflight import Preflight
from wakeful.errors import WakefulError
from wakeful.operations.callers import origin
from wakeful.operations.declare import OPERATIONS, Call
from wakeful.operations.drafting.candidates import Candidates, note_of
from wakeful.operations.tasks.authoring import AddTask
from wakeful.runtimes.protocol import HostTool

_MOST_MESSAGES = 100
_ASK = {
    "type": "object",
    "properties": {"question": {"type": "string"}},
    "required": ["question"],
}


@dataclass
class DraftingTools:
    """The tools of one turn. `owner` is a call as the owner, who alone can confirm a candidate."""

    owner: Call
    run: LiveRun
    candidates: Candidates
    preflight: Preflight
    routes: Routes

    def __post_init__(self) -> None:
        self._spec = self.run.started.spec
        # `task draft --yes` creates a candidate unread. In a discussion the agent may suggest.
        self._is_strict = self.run.started.drafting == "draft"
        self._was_told_to_ask = False

    def offered(self) -> list[HostTool]:
        about = "Show the person a task, which they may confirm."
        propose = HostTool("propose_task", about, PARAMETERS, self._propose, self._is_strict)
        ask = HostTool("ask", "Ask the person for what is missing.", _ASK, self._ask, True)
        return [propose, ask] if self._is_strict else [propose]

    async def _ask(self, arguments: dict[str, Any]) -> str:
        if not (question := str(arguments.get("question") or "").strip()):
            raise WakefulError("input_invalid", "Give the question.")
        await self.run.recorder.log("note", QUESTION + question)
        return "The person is being asked."

    async def _propose(self, arguments: dict[str, Any]) -> str:
        try:
            task = await self._check(arguments)
        except WakefulError as error:
            if error.code == TIME_NOT_GIVEN:
                if self._was_told_to_ask:
                    return await self._ask({"question": WHEN})
                self._was_told_to_ask = True
            raise WakefulError(error.code, error.message + RETRY) from None
        recorder = self.run.recorder
        text = recorder.mask(self.candidates.text_of(task))
        await recorder.log("note", note_of(recorder.run.id, text))
        return f"Shown to the person, and not created. Its schedule: {task.schedule.describe()}."

    async def _check(self, arguments: dict[str, Any]) -> Task:
        call, folder = self.owner, self._spec.workspace
        proposal = read_proposal(arguments, folder)
        fields = {"workspace": folder} | proposal.fields
        if origin.is_empty_workspace(fields["workspace"]):
            del fields["workspace"]
        given = OPERATIONS["task add"].validate(fields | {"origin": Origin(zone=self._spec.tz)})
        assert isinstance(given, AddTask)
        task = await self.candidates.check(call, given)
        await self._require_skills(task)
        if self._is_strict:
            await self._require_asked_for(proposal, task)
        return task

    async def _require_skills(self, task: Task) -> None:
        checked = await asyncio.to_thread(self.preflight.for_run, task.spec, task)
        for problem in checked.problems:
            if problem.code == "skill_missing":
                raise WakefulError(
                    problem.code, "{message} Or leave it out.", message=problem.message
                )

    async def _require_asked_for(self, proposal: Proposal, task: Task) -> None:
        run = self.run.started.run
        earlier = await self.owner.read(
            lambda tx: tx.logs.before(run.session_id or "", None, _MOST_MESSAGES, ("user",))
        )
        words = "\n".join([run.message or "", *(entry.text for entry in earlier)])

        def check() -> None:
            channels = [it.name for it in self.routes.channels.all()]
            require_asked_for(proposal, words, self._spec.workspace, channels)
            require_quoted_times(proposal, task.spec, words)

        await asyncio.to_thread(check)
