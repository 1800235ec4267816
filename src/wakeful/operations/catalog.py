"""All operations, in the order in which help lists them."""

from wakeful.operations import (
    authoring,
    channels,
    deliveries,
    host,
    inspection,
    lifecycle,
    memory,
    profiles,
    records,
    runs,
    secrets,
    skills,
    triggers,
)
from wakeful.operations.declare import DECLARED

_ORDER = [
    module.__name__
    for module in (
        authoring,
        lifecycle,
        inspection,
        runs,
        triggers,
        channels,
        deliveries,
        profiles,
        skills,
        memory,
        records,
        host,
        secrets,
    )
]

OPERATIONS = sorted(DECLARED, key=lambda operation: _ORDER.index(operation.handler.__module__))
