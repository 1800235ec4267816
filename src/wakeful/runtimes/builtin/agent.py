"""The agent's loop: ask the model, run its tools, and decide how the run ended."""

from wakeful.domain.run import Outcome, Role, RunStatus
from wakeful.domain.spec import DEFAULT_MAX_STEPS
from wakeful.domain.tools import ReportResult, Shell, ToolError
from wakeful.errors import WakefulError
from wakeful.runtimes.answer.tracker import AnswerTracker
from wakeful.runtimes.builtin.conversation import Conversation
from wakeful.runtimes.builtin.toolbox import Toolbox, command_failed
from wakeful.runtimes.builtin.toolset import ExternalCall
from wakeful.runtimes.builtin.wire import Reply, ToolCall, ToolMessage, say_call
from wakeful.runtimes.protocol import Job

_CUT_SHORT = "was cut off at its length limit. Ask for less, or choose another model."
_NOT_ALONE = (
    "Not accepted: report_result must be the only call in its step. "
    "Read the other calls' results, then report, with the whole answer in `output`."
)


class AgentLoop:
    def __init__(self, job: Job, conversation: Conversation, toolbox: Toolbox) -> None:
        self._job = job
        self._conversation = conversation
        self._toolbox = toolbox
        self._answer = AnswerTracker(job, conversation.models.current.toolset.names)
        self._final_result: str | None = None
        """The result of a tool that ends the turn."""

    async def run(self) -> Outcome:
        try:
            await self._take_steps()
        except WakefulError as error:
            if self._answer.report is None:
                raise
            self._log("note", f"The report stands, but the turn did not end well. {error.message}")
        if self._final_result is not None:
            return Outcome(RunStatus.COMPLETED, output=self._final_result)
        if outcome := self._answer.outcome(self._model):
            return outcome
        raise WakefulError(
            "empty_reply", f"{self._model} gave no answer. Try again, or choose another model."
        )

    async def _take_steps(self) -> None:
        steps = self._job.spec.max_steps or DEFAULT_MAX_STEPS
        for step in range(1, steps + 1):
            reply = await self._next_reply()
            if reply["ending"] == "paused":  # The provider goes on when it is asked again.
                continue
            if reply["calls"]:
                await self._run_calls(reply["calls"])
                if self._answer.accepted or self._final_result is not None:
                    return
            elif reply["text"] and step < steps and (nudge := self._answer.nudge()):
                self._conversation.add({"role": "user", "text": nudge})
            else:
                return
        raise WakefulError(
            "max_steps",
            f"The agent had not finished after {steps} model request{'s' * (steps > 1)}. "
            "Look for a loop in `wakeful run logs`, or raise --max-steps.",
        )

    @property
    def _model(self) -> str:
        return self._conversation.models.current.endpoint.name

    async def _next_reply(self) -> Reply:
        reply = await self._conversation.next_reply()
        await self._toolbox.guard.note_reply(reply)
        for search in reply["searches"]:
            self._log("note", f"The provider ran {say_call(search)}")
            self._answer.end_call(failed=False)
        if shown := self._answer.add_message(reply["text"], goes_on=reply["ending"] == "paused"):
            self._log("assistant", shown)
        if reply["ending"] == "length":
            raise WakefulError("model_error", f"The reply of {self._model} {_CUT_SHORT}")
        return reply

    async def _run_calls(self, calls: list[ToolCall]) -> None:
        toolset = self._conversation.models.current.toolset
        if [call["name"] for call in calls] != [ReportResult.name]:
            self._conversation.save()  # After a crash, the next turn must know what may have run.
        for call in calls:
            # Stored first, so that after a crash the transcript names all that may have happened.
            stored = self._job.record.log("tool_call", self._job.mask(say_call(call)))
            self._answer.begin_call(call["name"])
            try:
                tool = toolset.parse(call)
                if isinstance(tool, ReportResult):
                    if len(calls) > 1:
                        raise ToolError(_NOT_ALONE)
                    self._answer.take_report(tool)
                    self._answer_call(call, "Reported.", failed=False)
                    return
                await stored
                text, failed = await self._toolbox.run(tool), False
                in_vain = isinstance(tool, Shell) and command_failed(tool, text)
                if isinstance(tool, ExternalCall) and tool.tool.ends_turn:
                    self._final_result = text
            except ToolError as error:
                text, failed, in_vain = self._job.mask(str(error)), True, True
            self._answer.end_call(call["name"], failed=in_vain)
            self._log("tool", f"Error: {text}" if failed else text)
            self._answer_call(call, text, failed)

    def _answer_call(self, call: ToolCall, text: str, failed: bool) -> None:
        self._conversation.add(
            ToolMessage(
                role="tool", call_id=call["id"], name=call["name"], text=text, failed=failed
            )
        )

    def _log(self, role: Role, text: str) -> None:
        self._job.record.log(role, self._job.mask(text))
