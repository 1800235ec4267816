"""Looking again at what a draft or a discussion proposed."""

import json

from wakeful.domain.choices import Origin, Short
from wakeful.domain.types import Model, option
from wakeful.ledger.ledger import Books
from wakeful.operations import candidates
from wakeful.operations.authoring import BAD_CHOICES
from wakeful.operations.candidates import Candidate
from wakeful.operations.declare import Call, operation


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

    def read(books: Books) -> tuple[str, str | None]:
        # `task confirm` has the candidate's id for its idempotency key.
        confirmed = books.requests.reply_to(f"{call.actor} {given.id}")
        return candidates.find_text(books, given.id)[0], confirmed

    text, confirmed = await call.engine.ledger.read(read)
    if confirmed:
        task = json.loads(confirmed)["task"]
        return CandidateReply(candidate=None, task_id=task["id"], task_name=task["name"])
    return CandidateReply(candidate=await candidates.present(call, text, Origin(), given.id))
