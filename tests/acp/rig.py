"""The registry's runtimes with their real children, and a notebook in place of the ledger."""

from dataclasses import dataclass, field, fields
from pathlib import Path

from tests.runtimes.rig import NOW, Notebook, a_run
from tests.support.rig import BareRig
from wakeful.config.masking import Masker
from wakeful.domain.spec import TaskSpec
from wakeful.processes.environment import child_environment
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


class Rig(BareRig):
    def __init__(self, folder: Path):
        super().__init__(folder)
        self.name, self.usual = "scripted", {}
        self.runtimes = Runtimes(self.settings, self.secrets, self.supervisor)

    @property
    def runtime(self):
        return self.runtimes[self.name]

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
        super().close()
