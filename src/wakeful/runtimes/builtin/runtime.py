"""The built-in runtime, as the engine sees it."""

import asyncio
from contextlib import aclosing, suppress

from wakeful.config.models import Endpoint, find_endpoint
from wakeful.config.secrets import Secrets
from wakeful.config.settings import LiveSettings
from wakeful.domain.run import Outcome, RunStatus
from wakeful.domain.spec import TaskSpec
from wakeful.domain.types import Problem
from wakeful.errors import WakefulError
from wakeful.processes.scope import Supervisor
from wakeful.runtimes.builtin.agent import Agent
from wakeful.runtimes.builtin.conversation import Candidate, Conversation, LastingError
from wakeful.runtimes.builtin.prompt import STANDING_ORDERS, system_prompt
from wakeful.runtimes.builtin.tools.catalog import ReportResult
from wakeful.runtimes.builtin.tools.offer import Offer, make_offer
from wakeful.runtimes.builtin.tools.toolbox import Toolbox
from wakeful.runtimes.builtin.wire import Question
from wakeful.runtimes.builtin.worker_link import WorkerLink
from wakeful.runtimes.opening import opening
from wakeful.runtimes.protocol import Job

TRIAL_SECONDS = 60.0


class BuiltinRuntime:
    def __init__(self, settings: LiveSettings, secrets: Secrets, supervisor: Supervisor) -> None:
        self._settings = settings
        self._secrets = secrets
        self._worker = WorkerLink(supervisor)

    def check(self, spec: TaskSpec) -> list[Problem]:
        problems = []
        for model in _models(spec):
            try:
                self._candidate(spec, model)
            except WakefulError as error:
                problems.append(Problem(code=error.code, message=error.message))
        return problems

    def vet(self, spec: TaskSpec) -> None:
        pass

    def warm(self, spec: TaskSpec) -> None:
        with suppress(WakefulError):  # The run will be blocked, and say why.
            first = self._candidate(spec, spec.model)
            self._worker.warm(first.endpoint, _trial(first.offer))

    async def run(self, job: Job) -> Outcome:
        try:
            candidates = [self._candidate(job.spec, model) for model in _models(job.spec)]
        except WakefulError as error:
            return Outcome.of(RunStatus.BLOCKED, error.code, error.message)
        system = job.mask(system_prompt(job))
        job.record.open_session()
        job.record.log("system", system)
        conversation = Conversation(self._worker, candidates, system, job.record)
        try:
            async with aclosing(Toolbox(job, self._settings.get(), self._secrets)) as toolbox:
                return await Agent(job, conversation, toolbox).work(await opening(job))
        except WakefulError as error:
            status = RunStatus.SKIPPED if error.code == "offline" else RunStatus.FAILED
            problem = Problem(code=error.code, message=job.mask(error.message))
            return Outcome(status, error=problem, lasting=isinstance(error, LastingError))

    async def try_model(self, endpoint: Endpoint) -> Problem | None:
        """What is wrong with the model, going by one small request that offers a tool."""
        try:
            async with asyncio.timeout(TRIAL_SECONDS):
                answer = await self._worker.ask(endpoint, _trial(Offer((ReportResult,))))
        except TimeoutError:
            return Problem(
                code="model_error",
                message=f"{endpoint.name} did not answer in {TRIAL_SECONDS:g} seconds. "
                "If it is still loading, try again.",
            )
        except WakefulError as error:
            return Problem(code=error.code, message=error.message)
        if answer["kind"] != "reply":
            code = "offline" if answer["kind"] == "unreachable" else "model_error"
            return Problem(code=code, message=f"{answer['cause']} {answer['fix']}")
        if not answer["text"] and not answer["calls"]:
            message = f"{endpoint.name} replied with nothing. Choose another model."
            return Problem(code="empty_reply", message=message)
        return None

    async def close(self) -> None:
        await self._worker.close()

    def _candidate(self, spec: TaskSpec, model: str | None) -> Candidate:
        settings = self._settings.get()
        endpoint = find_endpoint(model, settings, self._secrets)
        return Candidate(endpoint, make_offer(spec, endpoint, settings, self._secrets))


def _models(spec: TaskSpec) -> list[str | None]:
    """In the order they are tried. None is the default model."""
    return [spec.model, spec.fallback_model] if spec.fallback_model else [spec.model]


def _trial(offer: Offer) -> Question:
    return offer.question(STANDING_ORDERS, [{"role": "user", "text": "Report success."}])
