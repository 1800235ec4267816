"""All operations, in the order in which help lists them."""

from wakeful.operations import authoring, host, inspection, lifecycle, runs, secrets, triggers
from wakeful.operations.declare import DECLARED

_ORDER = [module.__name__ for module in (authoring, lifecycle, inspection, runs, triggers, host, secrets)]

OPERATIONS = sorted(DECLARED, key=lambda operation: _ORDER.index(operation.handler.__module__))
