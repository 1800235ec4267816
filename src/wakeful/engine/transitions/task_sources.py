"""Recording which file or job each task of a batch came from."""

from collections.abc import Sequence

from wakeful.engine.transitions.edit import changed_meanwhile
from wakeful.ledger.tables.task_batches import Provenance
from wakeful.ledger.transaction import Transaction


def record_import(tx: Transaction, source: str, added: Sequence[Provenance]) -> None:
    """Refuses the batch if another import has stored one of its jobs since it was checked."""
    if tx.provenance.of(source, (it.key for it in added)):
        raise changed_meanwhile()
    tx.provenance.add(added)


def record_apply(
    tx: Transaction,
    new_names: Sequence[str],
    added: Sequence[Provenance],
    replaced: Sequence[Provenance],
) -> None:
    """Refuses the batch if a task outside it has taken a new task's name since it was checked."""
    ours = {it.task_id for it in added}
    if not all(map(ours.issuperset, tx.task_batches.ids_named(new_names).values())):
        raise changed_meanwhile()
    tx.provenance.forget([*replaced, *added])
    tx.provenance.add(added)
