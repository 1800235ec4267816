"""`backup`, `restore` and `fleet move`."""

import os
from importlib.util import find_spec
from pathlib import Path

from wakeful.cli.commands import Invocation
from wakeful.cli.terminal import Data
from wakeful.config.home import Home
from wakeful.config.settings import LiveSettings
from wakeful.errors import WakefulError
from wakeful.host import restore as restoring
from wakeful.host.backup import back_up
from wakeful.host.control import announced


def backup(call: Invocation) -> Data:
    home, target, replace = Home(), Path(call.fields["file"]), "replace" in call.fields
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


def restore(call: Invocation) -> Data:
    if not os.path.isfile(file := call.fields["file"]):
        raise WakefulError("file_unreadable", f"There is no file {file}.")
    return restoring.restore(Home(), Path(file))


def move(call: Invocation) -> Data:
    if not all(map(find_spec, ("psycopg", "procrastinate"))):
        message = "This needs the fleet extra. Install Wakeful again with '.[fleet]'."
        raise WakefulError("fleet_extra_missing", message)
    from wakeful.host.move import move

    return move(Home())
