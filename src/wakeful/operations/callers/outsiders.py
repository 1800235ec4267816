"""TEMPORARY"""

from wakeful.domain.spec import TaskSpec
from wakeful.ledger.transaction import Reader
from wakeful.operations.callers.limits import TokenLimits as TokenLimits
from wakeful.operations.declare import Call


def require_plain(tx: Reader, call: Call, spec: TaskSpec) -> None:
    call.services[TokenLimits].require_within(tx, call, spec)
