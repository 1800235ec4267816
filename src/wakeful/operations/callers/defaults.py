"""A spec with what it leaves open filled in, so that a default is judged as a choice is."""

from wakeful.domain.agent import with_defaults
from wakeful.domain.ids import agent_id_of
from wakeful.domain.spec import TaskSpec
from wakeful.ledger.transaction import Reader
from wakeful.operations.declare import Call


def with_settings(call: Call, spec: TaskSpec) -> TaskSpec:
    parts = call.engine.parts
    budgets = [str(it) for it in parts.budgets.of_task(spec).values()]
    return spec.model_copy(update={"deliver": parts.routes.for_results(spec), "budgets": budgets})


def in_effect(call: Call, tx: Reader, spec: TaskSpec) -> TaskSpec:
    """An agent's `full` counts even for a confined task, so that its maker is told."""
    agent = tx.agents.get(agent_id_of(spec.workspace))
    mode = with_defaults(spec.model_copy(update={"confined": False}), agent).permission_mode
    return with_settings(call, spec.model_copy(update={"permission_mode": mode}))
