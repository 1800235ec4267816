"""The built-in runtime, as the engine sees it."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from wakeful.config.models import Endpoint, find_endpoint, window_warnings
from wakeful.config.secrets import Secrets
from wakeful.config.settings_file import LiveSettings
from wakeful.domain.run import Outcome, RunStatus
from wakeful.domain.spec import TaskSpec
from wakeful.domain.tools import ReportResult
from wakeful.domain.types import Problem, model_name
from wakeful.errors import WakefulError, msg
from wakeful.processes.scope import Supervisor
from wakeful.runtimes.builtin.agent import Agent
from wakeful.runtimes.builtin.conversation import Conversation
from wakeful.runtimes.builtin.fetch_guard import Web
from wakeful.runtimes.builtin.panel import Candidate, LastingError, Panel, refuse_empty
from wakeful.runtimes.builtin.toolbox import Toolbox
from wakeful.runtimes.builtin.toolset import ToolSet, make_toolset
from wakeful.runtimes.builtin.wire import Question
from wakeful.runtimes.builtin.worker_link import WorkerLink
from wakeful.runtimes.limits import permitted_tools
from wakeful.runtimes.mcp_servers import McpServers, check_server
from wakeful.runtimes.prompt import STANDING_ORDERS
from wakeful.runtimes.protocol import Job

TRIAL_SECONDS = 60.0


class BuiltinRuntime:
    def __init__(self, settings: LiveSettings, secrets: Secrets, supervisor: Supervisor) -> None:
        self._settings = settings
        self._secrets = secrets
        self._worker = WorkerLink(supervisor)

    def check(self, spec: TaskSpec) -> list[Problem]:
        checks: list[Callable[[], object]] = [
            *(partial(self._candidate, spec, model) for model in _models(spec)),
            *(partial(check_server, name, spec, self._settings.get().mcp) for name in spec.mcp),
        ]
        problems = []
        for check in checks:
            try:
                check()
            except WakefulError as error:
                if (problem := Problem(code=error.code, message=error.message)) not in problems:
                    problems.append(problem)
        return problems

    def vet(self, spec: TaskSpec) -> None:
        for name in (spec.model, spec.fallback_model):
            if name is not None:
                model_name(name)
        permitted_tools(spec)

    def warm(self, spec: TaskSpec) -> None:
        with suppress(WakefulError):  # The run will be blocked, and say why.
            first = self._candidate(spec, spec.model)
            self._worker.warm(first.endpoint, _trial(first.offer))

    async def run(self, job: Job) -> Outcome:
        async with aclosing(McpServers(job, self._settings.get().mcp)) as servers:
            try:
                candidates = [self._candidate(job.spec, model) for model in _models(job.spec)]
                external = [*job.host_tools, *await servers.start()]
                job = servers.with_instructions(job)
            except WakefulError as error:
                return Outcome.of(RunStatus.BLOCKED, error.code, job.mask(error.message))
            for candidate in candidates:
                candidate.offer = candidate.offer.for_turn(external, job.reports)
            streams = job.attended and job.spec.drafting != "draft"  # A draft has no prose.
            panel = Panel(self._worker, candidates, job.record, streams=streams)
            return await self._take_turn(job, panel)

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
        return await self._worker.transcribe(endpoint, path)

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
            return Problem(code=error.code, message=error.message)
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
                    window = await self._worker.window(endpoint, load=load)
        return window_warnings(endpoint, window)

    async def close(self) -> None:
        await self._worker.close()

    async def _take_turn(self, job: Job, panel: Panel) -> Outcome:
        conversation, offline = Conversation(job, panel), False
        try:
            web = Web(job, conversation.recall())
            await web.open()
            await conversation.open()
            toolbox = Toolbox(job, self._settings.get(), self._secrets, web)
            async with aclosing(toolbox):
                return await Agent(job, conversation, toolbox).work()
        except WakefulError as error:
            offline = error.code == "offline"
            status = RunStatus.SKIPPED if offline else RunStatus.FAILED
            problem = Problem(code=error.code, message=job.mask(error.message))
            return Outcome(status, error=problem, lasting=isinstance(error, LastingError))
        finally:
            if offline:
                conversation.withdraw()
            else:
                conversation.keep()

    def _candidate(self, spec: TaskSpec, model: str | None) -> Candidate:
        settings = self._settings.get()
        endpoint = replace(find_endpoint(model, settings, self._secrets), effort=spec.effort)
        return Candidate(endpoint, make_toolset(spec, endpoint, settings, self._secrets))


def _models(spec: TaskSpec) -> list[str | None]:
    """In the order they are tried. None is the default model."""
    return [spec.model, spec.fallback_model] if spec.fallback_model else [spec.model]


def _trial(offer: ToolSet) -> Question:
    return offer.question(STANDING_ORDERS, [{"role": "user", "text": "Report success."}])
