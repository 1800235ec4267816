"""The agent's loop: ask the model, run its tools, and decide how the run ended."""

from wakeful.domain.run import Outcome, Result, Role, RunStatus
from wakeful.domain.spec import DEFAULT_MAX_STEPS
from wakeful.errors import WakefulError
from wakeful.runtimes.builtin.conversation import Conversation
from wakeful.runtimes.builtin.prompt import REMINDER
from wakeful.runtimes.builtin.tools.catalog import ExitTask, ReportResult, ToolError
from wakeful.runtimes.builtin.tools.offer import GuestCall
from wakeful.runtimes.builtin.tools.toolbox import Toolbox
from wakeful.runtimes.builtin.wire import Reply, ToolCall, ToolMessage, say_call
from wakeful.runtimes.protocol import Job

_CUT_SHORT = {
    "length": "was cut off at its length limit. Ask for less, or choose another model.",
    "content_filter": "was stopped by the provider's content filter. Reword the prompt.",
    "error": "was ended by an error at the provider. Try again, or choose another model.",
}
_NOT_ALONE = (
    "Not accepted: report_result must be the only call in its step. "
    "Read the other calls' results, then report."
)


class Agent:
    def __init__(self, job: Job, conversation: Conversation, toolbox: Toolbox) -> None:
        self._job = job
        self._conversation = conversation
        self._toolbox = toolbox
        self._answer = ""
        """What the agent first said after its latest work."""
        self._last_word: str | None = None
        """The result of a tool that ends the turn."""

    async def work(self) -> Outcome:
        steps = self._job.spec.max_steps or DEFAULT_MAX_STEPS
        reminded = False
        for step in range(1, steps + 1):
            reply = await self._hear()
            if reply["ending"] == "paused":  # The provider goes on when it is asked again.
                continue
            if not self._job.reports or any(
                call["name"] not in (ReportResult.name, ExitTask.name) for call in reply["calls"]
            ):
                self._answer = "" if reply["calls"] else reply["text"]
            else:
                self._answer = self._answer or reply["text"]
            if reply["calls"]:
                if report := await self._run_calls(reply["calls"]):
                    return self._completed(report)
                if self._last_word is not None:
                    return Outcome(RunStatus.COMPLETED, output=self._last_word)
            elif not self._answer:
                raise WakefulError(
                    "empty_reply",
                    f"{self._model} replied with nothing. Try again, or choose another model.",
                )
            elif reminded or step == steps or not self._job.reports:
                return Outcome(RunStatus.COMPLETED, output=self._job.mask(self._answer))
            else:
                reminded = True
                self._tell(REMINDER)
        raise WakefulError(
            "max_steps",
            f"The agent had not finished after {steps} model request{'s' * (steps > 1)}. "
            "Look for a loop in `wakeful run logs`, or raise --max-steps.",
        )

    @property
    def _model(self) -> str:
        return self._conversation.speaker.endpoint.name

    def _tell(self, text: str) -> None:
        self._log("user", text)
        self._conversation.add({"role": "user", "text": self._job.mask(text)})

    async def _hear(self) -> Reply:
        reply = await self._conversation.next_reply()
        for search in reply["searches"]:
            self._log("note", f"The provider ran {say_call(search)}")
        if reply["text"]:
            self._log("assistant", reply["text"])
        if why := _CUT_SHORT.get(reply["ending"]):
            raise WakefulError("model_error", f"The reply of {self._model} {why}")
        return reply

    async def _run_calls(self, calls: list[ToolCall]) -> ReportResult | None:
        offer = self._conversation.speaker.offer
        if [call["name"] for call in calls] != [ReportResult.name]:
            self._conversation.keep()  # After a crash, the next turn must know what may have run.
        for call in calls:
            # Stored first, so that after a crash the transcript names all that may have happened.
            stored = self._job.record.log("tool_call", self._job.mask(say_call(call)))
            try:
                tool = offer.read(call)
                if isinstance(tool, ReportResult):
                    if len(calls) > 1:
                        raise ToolError(_NOT_ALONE)
                    self._answer_call(call, "Reported.", failed=False)
                    return tool
                await stored
                text, failed = await self._toolbox.run(tool), False
                if isinstance(tool, GuestCall) and tool.tool.ends_turn:
                    self._last_word = text
            except ToolError as error:
                text, failed = self._job.mask(str(error)), True
            self._log("tool", f"Error: {text}" if failed else text)
            self._answer_call(call, text, failed)
        return None

    def _answer_call(self, call: ToolCall, text: str, failed: bool) -> None:
        self._conversation.add(
            ToolMessage(
                role="tool", call_id=call["id"], name=call["name"], text=text, failed=failed
            )
        )

    def _completed(self, report: ReportResult) -> Outcome:
        mask = self._job.mask
        output = report.output if report.output.strip() else self._answer or report.summary
        result = Result(status=report.status, summary=mask(report.summary))
        return Outcome(RunStatus.COMPLETED, result, mask(output), notifies=report.notify)

    def _log(self, role: Role, text: str) -> None:
        self._job.record.log(role, self._job.mask(text))
