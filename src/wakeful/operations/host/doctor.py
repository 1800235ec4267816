"""A check of everything, as the host sees it."""

import os

from wakeful import __version__
from wakeful.domain.types import Model, option
from wakeful.engine.diagnosis.doctor import Doctor, Finding, fault, ok, warning
from wakeful.operations.declare import Call, operation
from wakeful.operations.host.persistence import persistence
from wakeful.processes.upgrade import installed_version, say_upgrade


class Examine(Model):
    try_models: bool = option(
        "Also send each model one small request, which may cost money.",
        default=False,
        style="switch",
    )


class Diagnosis(Model):
    findings: list[Finding]


@operation("doctor", "wakeful doctor", fails=("doctor_found_faults",), reads=True, slow=True)
async def doctor(call: Call, given: Examine) -> Diagnosis:
    """Check the host, database, clock, settings, models, runtimes, sandbox, channels and tasks.

    Each finding names its fix, and nothing is sent to a channel. The CLI exits 1 on a fault, and
    checks what it can by itself when no host answers.
    """
    engine, parts = call.engine, call.engine.parts
    trouble, lasting = engine.dispatcher.trouble, persistence(parts.home)
    alive = f"Version {__version__}, pid {os.getpid()}. The dispatcher is alive."
    found = [fault("host", trouble) if trouble else ok("host", alive)]
    found += [warning("host", "version_differs", it) for it in say_upgrade(installed_version())]
    found.append(
        ok("service", lasting.meaning)
        if lasting.outlives_logout and lasting.outlives_reboot
        else warning("service", "not_persistent", lasting.meaning)
    )
    found += await engine[Doctor].examine(try_models=given.try_models)
    for task_id, cause in (
        engine.cluster.file_troubles() | engine.dispatcher.file_troubles
    ).items():
        found.append(warning("task", "files_unseen", f"--on-file sees nothing: {cause}", task_id))
    return Diagnosis(findings=found)
