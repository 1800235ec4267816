"""A reminder: the task's own text, with no model and no script."""

from wakeful.domain.run import Outcome, Result, RunStatus
from wakeful.runtimes.protocol import Job
from wakeful.runtimes.script import ScriptRuntime, last_line


class MessageRuntime(ScriptRuntime):
    async def run(self, job: Job) -> Outcome:
        text = job.spec.message or ""
        return Outcome(RunStatus.COMPLETED, Result(status="success", summary=last_line(text)), text)
