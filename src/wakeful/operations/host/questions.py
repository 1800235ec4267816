"""TEMPORARY"""

from wakeful.domain.run import OpenQuestion
from wakeful.ledger.transaction import Reader
from wakeful.operations.declare import Call
from wakeful.operations.host.status import Questions
from wakeful.operations.host.status import sees_host as sees_host


def open_questions(call: Call, tx: Reader) -> list[OpenQuestion]:
    return call.services[Questions].open(call, tx)
