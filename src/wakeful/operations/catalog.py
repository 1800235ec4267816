"""All operations, in the order in which help lists them."""

from importlib import import_module

from wakeful.operations.declare import DECLARED

_MODULES = """
    authoring drafting lifecycle approvals inspection timeline
    calendar applying exporting importing
    templates runs triggers comments agents sessions goals channels deliveries profiles skills
    memory records
    things reviews runtimes devices fleet host overview signing_in settings usage doctor secrets
    tokens proposed
"""
_ORDER = [import_module(f"wakeful.operations.{name}").__name__ for name in _MODULES.split()]

OPERATIONS = sorted(DECLARED, key=lambda operation: _ORDER.index(operation.handler.__module__))
