"""Looking again at what a draft or a discussion proposed."""

from wakeful.domain.choices import Origin, Short
from wakeful.domain.task import Task
from wakeful.domain.types import Model, option
from wakeful.ledger.transaction import Reader
from wakeful.operations.declare import Call, operation
from wakeful.operations.drafts import candidates
from wakeful.operations.drafts.candidates import Candidate
from wakeful.operations.tasks.authoring import BAD_CHOICES


class NamedCandidate(Model):
    id: Short = option("The candidate's id.", "ID", default=..., style="positional")


class CandidateReply(Model):
    candidate: Candidate | None
    """None once it is a task."""
    task_id: str | None = None
    task_name: str | None = None


@operation(
    "candidate get",
    "wakeful candidate get cand_3f9a61c07b2e_8d41e07a9c25b6f3",
    reads=True,
    fails=("candidate_not_found", *BAD_CHOICES),
)
async def get(call: Call, given: NamedCandidate) -> CandidateReply:
    """Show what `task confirm` would create, or the task that it did create."""

    def read(tx: Reader) -> tuple[str, Task | None]:
        confirmed = tx.tasks.get(candidates.task_id_of(given.id))
        return candidates.find_text(tx, given.id)[0], confirmed

    text, confirmed = await call.engine.ledger.read(read)
    if confirmed:
        return CandidateReply(candidate=None, task_id=confirmed.id, task_name=confirmed.spec.name)
    return CandidateReply(candidate=await candidates.present(call, text, Origin(), given.id))
