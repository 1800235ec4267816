"""What is kept between turns. The agent has the conversation itself, so this only names it."""

from pydantic import ValidationError

from wakeful.domain.types import Model
from wakeful.runtimes.forgetting import Shown


class History(Model):
    runtime: str
    session: str
    briefed: str = ""
    """A digest of the standing instructions that the conversation already holds."""
    cost_usd: float = 0
    """The conversation's whole cost so far, which is how agents report it."""
    confined: bool = False
    """Whether it is in the agent's own home, and not in the user's."""
    memories: set[Shown] = set()


def read_history(text: str, runtime: str) -> History | None:
    """None if another runtime wrote it."""
    try:
        history = History.model_validate_json(text)
    except ValidationError:
        return None
    return history if history.runtime == runtime else None
