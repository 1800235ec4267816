"""The `doctor` operation, which adds the running host's own state to the engine's checks."""

import os

from wakeful import __version__
from wakeful.config.home import Home
from wakeful.domain.types import Model, switch
from wakeful.engine.cluster import Cluster
from wakeful.engine.diagnosis.doctor import Doctor, Finding, fault, ok, warning
from wakeful.engine.dispatcher import Dispatcher
from wakeful.errors import msg
from wakeful.operations.declare import Call, operation
from wakeful.operations.host.status import persistence
from wakeful.processes.upgrade import installed_version, say_upgrade


class Examine(Model):
    try_models: bool = switch("Also send each model one small request, which may cost money.")


class Diagnosis(Model):
    findings: list[Finding]


@operation("doctor", fails=("doctor_found_faults",), reads=True, slow=True)
async def doctor(
    call: Call, given: Examine, home: Home, dispatcher: Dispatcher, cluster: Cluster, checks: Doctor
) -> Diagnosis:
    """Check the host, database, clock, settings, models, runtimes, sandbox, channels and tasks.

    Each finding names its fix, and nothing is sent to a channel. The CLI exits 1 on a fault, and
    checks what it can by itself when no host answers.
    """
    trouble, lasting = dispatcher.trouble, persistence(home)
    alive = msg(
        "Version {version}, pid {pid}. The dispatcher is alive.",
        version=__version__,
        pid=os.getpid(),
    )
    found = [fault("host", trouble) if trouble else ok("host", alive)]
    found += [warning("host", "version_differs", it) for it in say_upgrade(installed_version())]
    found.append(
        ok("service", lasting.meaning)
        if lasting.outlives_logout and lasting.outlives_reboot
        else warning("service", "not_persistent", lasting.meaning)
    )
    found += await checks.examine(try_models=given.try_models)
    for task_id, cause in (cluster.file_troubles() | dispatcher.file_troubles).items():
        unseen = msg("{--on-file} sees nothing: {cause}", cause=cause)
        found.append(warning("task", "files_unseen", unseen, task_id))
    return Diagnosis(findings=found)
