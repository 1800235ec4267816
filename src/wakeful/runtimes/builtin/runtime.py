"""The built-in runtime: it checks a task, sets up its models and tools, and runs the loop."""

import asyncio
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from wakeful.config.models import Endpoint, find_endpoint, window_warnings
from wakeful.config.secrets import Secrets
from wakeful.config.settings import LiveSettings
from wakeful.domain.choices import at_fault
from wakeful.domain.run import Outcome, Role, RunStatus
from wakeful.domain.spec import DEFAULT_MAX_STEPS, TaskSpec
from wakeful.domain.tools import ReportResult, Shell, ToolError
from wakeful.domain.types import Problem, model_name
from wakeful.errors import WakefulError, msg
from wakeful.processes.scope import Supervisor
from wakeful.runtimes.answer.tracker import AnswerTracker
from wakeful.runtimes.builtin.conversation import Conversation
from wakeful.runtimes.builtin.models import ModelChain, ModelChoice, ModelWorker, refuse_empty
from wakeful.runtimes.builtin.toolbox import FetchGuard, Toolbox, command_failed
from wakeful.runtimes.builtin.toolset import ExternalCall, ToolSet, make_toolset
from wakeful.runtimes.builtin.wire import Question, Reply, ToolCall, ToolMessage, say_call
from wakeful.runtimes.mcp_servers import McpServers, check_server
from wakeful.runtimes.permissions import collect_problems, permitted_tools
from wakeful.runtimes.prompt import BASE_INSTRUCTIONS
from wakeful.runtimes.protocol import Job

TRIAL_SECONDS = 60.0
_CUT_SHORT = "was cut off at its length limit. Ask for less, or choose another model."
_NOT_ALONE = (
    "Not accepted: report_result must be the only call in its step. "
    "Read the other calls' results, then report, with the whole answer in `output`."
)


class BuiltinRuntime:
    def __init__(self, settings: LiveSettings, secrets: Secrets, supervisor: Supervisor) -> None:
        self._settings = settings
        self._secrets = secrets
        self._worker = ModelWorker(supervisor)

    def check(self, spec: TaskSpec) -> list[Problem]:
        return collect_problems(
            *(partial(self._choose, spec, model) for model in _model_names(spec)),
            *(partial(check_server, name, spec, self._settings.get().mcp) for name in spec.mcp),
        )

    def vet(self, spec: TaskSpec) -> None:
        for field, name in (("model", spec.model), ("fallback_model", spec.fallback_model)):
            if name is not None:
                with at_fault(field):
                    model_name(name)
        permitted_tools(spec)

    def warm(self, spec: TaskSpec) -> None:
        with suppress(WakefulError):  # The run will be blocked, and say why.
            first = self._choose(spec, spec.model)
            self._worker.warm(first.endpoint, _trial(first.toolset))

    async def run(self, job: Job) -> Outcome:
        async with aclosing(McpServers(job, self._settings.get().mcp)) as servers:
            try:
                choices = [self._choose(job.spec, model) for model in _model_names(job.spec)]
                external = [*job.host_tools, *await servers.start()]
                job = servers.with_instructions(job)
            except WakefulError as error:
                return job.failure(RunStatus.BLOCKED, error)
            for choice in choices:
                choice.toolset = choice.toolset.for_turn(external, job.reports)
            streams = job.attended and job.spec.drafting != "draft"  # A draft has no prose.
            models = ModelChain(self._worker, choices, job.record, streams)
            return await self._take_turn(job, models)

    async def transcribe(self, path: Path) -> str | None:
        """The words in an audio file, or None if no transcription model is configured."""
        settings = self._settings.get()
        if settings.transcription_model is None:
            return None
        endpoint = find_endpoint(settings.transcription_model, settings, self._secrets)
        if not endpoint.api.startswith("openai"):
            raise WakefulError(
                "transcription_unsupported",
                "{name} is on the {api} API, which has no /audio/transcriptions. Set "
                "transcription_model in config.toml to one such as openai:whisper-1.",
                name=endpoint.name,
                api=endpoint.api,
            )
        if not path.is_file():  # Opening a pipe would stall the worker.
            raise WakefulError(
                "audio_unreadable", "{path} is not a file. Give an audio file.", path=path
            )
        answer = await self._worker.request("transcribe", endpoint, path=str(path.absolute()))
        if "text" not in answer:
            raise WakefulError(answer["code"], answer["message"])
        return str(answer["text"])

    async def try_model(self, endpoint: Endpoint) -> Problem | None:
        """What is wrong with the model, going by one small request that offers a tool."""
        try:
            async with asyncio.timeout(TRIAL_SECONDS):
                answer = await self._worker.ask(endpoint, _trial(ToolSet((ReportResult,))))
        except TimeoutError:
            return Problem(
                code="model_error",
                message=msg(
                    "{name} did not answer in {trial_seconds:g} seconds. If it is still loading, "
                    "try again.",
                    name=endpoint.name,
                    trial_seconds=TRIAL_SECONDS,
                ),
            )
        except WakefulError as error:
            return Problem.of(error)
        if (answer := refuse_empty(answer, endpoint))["kind"] == "reply":
            return None
        code = {"unreachable": "offline", "empty": "empty_reply"}.get(answer["kind"], "model_error")
        return Problem(code=code, message=f"{answer['cause']} {answer['fix']}")

    async def check_window(self, endpoint: Endpoint, *, load: bool) -> list[str]:
        """A warning if Ollama gives the model too small a window. `load` may load the model."""
        window = endpoint.context_window
        if endpoint.drops_overflow and window is None:
            with suppress(TimeoutError, WakefulError):
                async with asyncio.timeout(TRIAL_SECONDS):
                    window = await self._worker.request("window", endpoint, load=load)
        return window_warnings(endpoint, window)

    async def close(self) -> None:
        await self._worker.close()

    async def _take_turn(self, job: Job, models: ModelChain) -> Outcome:
        conversation, offline = Conversation(job, models), False
        try:
            guard = FetchGuard(job, conversation.load_history())
            await guard.open()
            await conversation.open()
            toolbox = Toolbox(job, self._settings.get(), self._secrets, guard)
            async with aclosing(toolbox):
                return await AgentLoop(job, conversation, toolbox).run()
        except WakefulError as error:
            offline = error.code == "offline"
            return job.failure(RunStatus.SKIPPED if offline else RunStatus.FAILED, error)
        finally:
            if offline:
                conversation.restore()
            else:
                conversation.save()

    def _choose(self, spec: TaskSpec, model: str | None) -> ModelChoice:
        settings = self._settings.get()
        endpoint = replace(find_endpoint(model, settings, self._secrets), effort=spec.effort)
        return ModelChoice(endpoint, make_toolset(spec, endpoint, settings, self._secrets))


def _model_names(spec: TaskSpec) -> list[str | None]:
    """In the order they are tried. None is the default model."""
    return [spec.model, spec.fallback_model] if spec.fallback_model else [spec.model]


def _trial(toolset: ToolSet) -> Question:
    return toolset.question(BASE_INSTRUCTIONS, [{"role": "user", "text": "Report success."}])


class AgentLoop:
    """Asks the model, runs its tools, and decides how the run ended."""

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
