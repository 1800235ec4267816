"""The tools of a draft or a discussion. They write notes for the person, and never a task."""

import asyncio
from typing import Any

from wakeful.domain.choices import Origin
from wakeful.domain.task import Task
from wakeful.drafting.checks import TIME_NOT_GIVEN, require_asked_for, require_quoted_times
from wakeful.drafting.orders import QUESTION, RETRY, WHEN
from wakeful.drafting.proposal import PARAMETERS, Proposal, read_proposal
from wakeful.engine.engine import Engine
from wakeful.engine.preparing.preflight import preflight
from wakeful.engine.running.live import LiveRun
from wakeful.errors import WakefulError
from wakeful.operations.callers import origin
from wakeful.operations.declare import Call
from wakeful.operations.drafts import candidates
from wakeful.runtimes.protocol import HostTool

_MOST_MESSAGES = 100
_ASK = {
    "type": "object",
    "properties": {"question": {"type": "string"}},
    "required": ["question"],
}


class DraftingTools:
    """For one turn."""

    def __init__(self, engine: Engine, run: LiveRun) -> None:
        # Judged as the owner's, who alone can confirm it.
        self._call = Call(engine, None, same_machine=True)
        self._run = run
        self._spec = run.started.spec
        self._is_draft = run.started.drafting == "draft"
        self._was_told_to_ask = False

    def offered(self) -> list[HostTool]:
        about = "Show the person a task, which they may confirm."
        propose = HostTool("propose_task", about, PARAMETERS, self._propose, self._is_draft)
        ask = HostTool("ask", "Ask the person for what is missing.", _ASK, self._ask, True)
        return [propose, ask] if self._is_draft else [propose]

    async def _ask(self, arguments: dict[str, Any]) -> str:
        if not (question := str(arguments.get("question") or "").strip()):
            raise WakefulError("input_invalid", "Give the question.")
        await self._run.recorder.log("note", QUESTION + question)
        return "The person is being asked."

    async def _propose(self, arguments: dict[str, Any]) -> str:
        try:
            task = await self._judge(arguments)
        except WakefulError as error:
            if error.code == TIME_NOT_GIVEN:
                if self._was_told_to_ask:
                    return await self._ask({"question": WHEN})
                self._was_told_to_ask = True
            raise WakefulError(error.code, f"{error.message}{RETRY}") from None
        recorder = self._run.recorder
        text = recorder.mask(candidates.text_of(self._call, task))
        await recorder.log("note", candidates.note_of(recorder.run.id, text))
        return f"Shown to the person, and not created. Its schedule: {task.schedule.describe()}."

    async def _judge(self, arguments: dict[str, Any]) -> Task:
        call, folder = self._call, self._spec.workspace
        proposal = read_proposal(arguments, folder)
        fields = {"workspace": folder} | proposal.fields
        if origin.is_empty_workspace(fields["workspace"]):
            del fields["workspace"]
        given = candidates.as_input(fields, Origin(zone=self._spec.tz))
        task = await candidates.rehearse(call, given)
        await self._require_skills(task)
        # A draft may be confirmed unread, by --yes. In a discussion the agent may suggest.
        if self._is_draft:
            await self._require_said(proposal, task)
        return task

    async def _require_skills(self, task: Task) -> None:
        checked = await asyncio.to_thread(preflight, task.spec, task, self._call.engine.parts)
        for problem in checked.problems:
            if problem.code == "skill_missing":
                raise WakefulError(
                    problem.code, "{message} Or leave it out.", message=problem.message
                )

    async def _require_said(self, proposal: Proposal, task: Task) -> None:
        run = self._run.started.run
        earlier = await self._call.engine.ledger.read(
            lambda tx: tx.logs.before(run.session_id or "", None, _MOST_MESSAGES, ("user",))
        )
        words = "\n".join([run.message or "", *(entry.text for entry in earlier)])

        def check() -> None:
            channels = [it.name for it in self._call.engine.parts.routes.channels.all()]
            require_asked_for(proposal, words, self._spec.workspace, channels)
            require_quoted_times(proposal, task.spec, words)

        await asyncio.to_thread(check)
