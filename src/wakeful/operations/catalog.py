"""All operations, in the order in which help lists them."""

from importlib import import_module

from wakeful.operations.declare import DECLARED

_MODULES = {
    "tasks": "authoring lifecycle approvals inspection calendar overview refusals runs "
    "undoing triggers comments",
    "drafts": "drafting",
    "taskfiles": "applying exporting importing templates",
    "agents": "workspaces sessions goals profiles skills memory records things reviews",
    "delivery": "channels deliveries",
    "host": "status runtimes settings usage doctor secrets",
    "callers": "signing_in tokens",
    "devices": "pairing",
    "fleet": "hosts",
}
_ORDER = [
    import_module(f"wakeful.operations.{package}.{name}").__name__
    for package, names in _MODULES.items()
    for name in names.split()
]

OPERATIONS = sorted(DECLARED, key=lambda operation: _ORDER.index(operation.handler.__module__))
