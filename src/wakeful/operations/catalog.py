"""All operations, in the order in which help lists them."""

from wakeful.operations import (
    agents,
    approvals,
    authoring,
    channels,
    comments,
    deliveries,
    doctor,
    goals,
    host,
    inspection,
    lifecycle,
    memory,
    profiles,
    records,
    runs,
    runtimes,
    secrets,
    sessions,
    skills,
    tokens,
    triggers,
    usage,
)
from wakeful.operations.declare import DECLARED

_ORDER = [
    module.__name__
    for module in (
        authoring,
        lifecycle,
        approvals,
        inspection,
        runs,
        triggers,
        comments,
        agents,
        sessions,
        goals,
        channels,
        deliveries,
        profiles,
        skills,
        memory,
        records,
        runtimes,
        host,
        usage,
        doctor,
        secrets,
        tokens,
    )
]

OPERATIONS = sorted(DECLARED, key=lambda operation: _ORDER.index(operation.handler.__module__))
