"""Carrying out `service`, `backup`, `restore`, `fleet move` and `doctor`."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from wakeful.cli import client
from wakeful.cli.table import Command
from wakeful.config.home import Home
from wakeful.errors import WakefulError
from wakeful.host import service

Data = dict[str, Any]


def operate(name: str, home: Home, given: Data) -> Data:
    match name:
        case "service install":
            return service.install(home, given.get("bind"), given.get("port"))
        case "service uninstall":
            return service.uninstall(home)
        case "service status":
            return service.status(home)
        case "backup":
            return _backup(home, Path(given["file"]), replace="replace" in given)
        case "fleet move":
            return _move(home)
        case _:
            from wakeful.host.restore import restore

            if not os.path.isfile(given["file"]):
                raise WakefulError("file_unreadable", f"There is no file {given['file']}.")
            return restore(home, Path(given["file"]))


def _backup(home: Home, target: Path, *, replace: bool) -> Data:
    from wakeful.config.settings import LiveSettings
    from wakeful.host.backup import back_up
    from wakeful.host.control import announced

    if target.exists() and not (replace and target.is_file()):
        message = f"{target} exists. Choose another name, or overwrite a file with --replace."
        raise WakefulError("file_exists", message)
    if not target.parent.is_dir():
        raise WakefulError("folder_missing", f"There is no folder {target.parent}. Create it.")
    url, running = LiveSettings(home.config).get().database_url, announced(home)
    if running and running["postgres"] != (url is not None):
        raise WakefulError(
            "config_invalid",
            "The running host uses another database than these settings name. Set database_url "
            "as it was when the host started.",
        )
    return back_up(home, url, target)


def _move(home: Home) -> Data:
    if not all(map(find_spec, ("psycopg", "procrastinate"))):
        message = "This needs the fleet extra. Install Wakeful again with '.[fleet]'."
        raise WakefulError("fleet_extra_missing", message)
    from wakeful.host.move import move

    return move(home)


def doctor(command: Command, given: Data) -> Data:
    try:
        data = client.request(command, given)
    except client.Unreachable as error:
        if os.environ.get("WAKEFUL_URL"):  # This machine's home says nothing of that host.
            raise
        from wakeful.engine.doctor import fault
        from wakeful.host.doctor import examine_home

        found = [fault("host", error), *examine_home(Home(), try_models="tryModels" in given)]
        data = {"findings": [finding.model_dump() for finding in found]}
    if faults := sum(finding["status"] == "fault" for finding in data["findings"]):
        raise WakefulError("doctor_found_faults", f"{faults} fault(s). Each names its fix.", data)
    return data
