"""TEMPORARY"""

from typing import Any

from wakeful.engine.commands import Commands
from wakeful.engine.transitions.edit import Edit as Edit
from wakeful.engine.transitions.edit import changed_meanwhile as changed_meanwhile


async def commit_batch(engine: Any, new: Any, edits: Any, first: Any) -> None:
    await engine[Commands].store_batch(new, edits, first)
