"""The registry's runtimes with their real children, and a notebook in place of the ledger."""

import asyncio
from dataclasses import dataclass, field, fields
from pathlib import Path

from tests.runtimes.rig import NOW, Notebook, a_run
from wakeful.config.home import Home
from wakeful.config.masking import Masker
from wakeful.config.secrets import Secrets
from wakeful.config.settings import LiveSettings
from wakeful.domain.spec import TaskSpec
from wakeful.processes.environment import child_environment
from wakeful.processes.scope import Supervisor
from wakeful.runtimes.protocol import Job
from wakeful.runtimes.registry import Runtimes

_OF_THE_JOB = {field.name for field in fields(Job)} - {"secrets", "env"}


@dataclass
class Person(Notebook):
    """A notebook that answers every question with the same option."""

    choice: int | None = None
    questions: list[tuple[str, list[str]]] = field(default_factory=list)

    async def ask_person(self, question, options):
        self.questions.append((question, options))
        return self.choice


class Rig:
    """Keeps one event loop, so that many tests can share a worker."""

    def __init__(self, folder: Path):
        self.home = Home(str(folder))
        self.home.create()
        self.name, self.workspace, self.usual = "scripted", folder, {}
        self.secrets = Secrets(self.home)
        self.supervisor = Supervisor(folder / "processes")
        self.runtimes = Runtimes(LiveSettings(self.home.config), self.secrets, self.supervisor)
        self._runner = asyncio.Runner()
        self.wait = self._runner.run

    @property
    def runtime(self):
        return self.runtimes[self.name]

    def configure(self, text):
        draft = Path(self.home.path("draft"))
        draft.write_text(text)
        draft.replace(self.home.config)

    def spec(self, **choices):
        return TaskSpec(**{"name": "Test", "workspace": str(self.workspace)} | self.usual | choices)

    def run(self, prompt="Say hi", **choices) -> Person:
        """`choices` are fields of the job or of its spec."""
        return self.wait(self.running(prompt, **choices))

    async def running(self, prompt, runtime=None, **choices):
        given = {name: choices.pop(name) for name in _OF_THE_JOB & choices.keys()}
        spec, run, held = self.spec(prompt=prompt, **choices), a_run(), self.secrets.all()
        granted = spec.env | {name: held[name] for name in spec.secrets}
        job = Job(
            run=run,
            spec=spec,
            message=prompt,
            secrets=held,
            now=NOW,
            last_run=None,
            env=child_environment(spec.path, granted),
            folder=Path(self.home.path("runs", run.id)),
            mask=Masker(held.values()),
            scope=self.supervisor.scope(),
            **{"record": Person(), "evidence": []} | given,
        )
        try:
            job.record.outcome = await self.runtimes[runtime or self.name].run(job)
        finally:
            await job.scope.close()
        return job.record

    def close(self):
        self.wait(self.runtimes.close())
        self._runner.close()
        self.supervisor.close()
