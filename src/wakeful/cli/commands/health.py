"""`status` and `doctor`, which exit 1 when something is wrong."""

import os

from wakeful.cli import client
from wakeful.cli.commands import Asked
from wakeful.cli.terminal import Data
from wakeful.config.home import Home
from wakeful.errors import WakefulError


def status(asked: Asked) -> Data:
    data = asked.request()
    if problem := data["dispatcher"]["problem"]:
        raise WakefulError(problem["code"], problem["message"], data)
    return data


def doctor(asked: Asked) -> Data:
    try:
        data = asked.request()
    except client.Unreachable as error:
        if os.environ.get("WAKEFUL_URL"):  # This machine's home says nothing of that host.
            raise
        from wakeful.engine.upkeep.doctor import fault
        from wakeful.host.doctor import examine_home

        examined = examine_home(Home(), try_models="tryModels" in asked.fields)
        found = [fault("host", error), *examined]
        data = {"findings": [finding.model_dump() for finding in found]}
    if faults := sum(finding["status"] == "fault" for finding in data["findings"]):
        raise WakefulError("doctor_found_faults", f"{faults} fault(s). Each names its fix.", data)
    return data
