"""Each confined run's folder for temporary files."""

import os
import shutil
import stat
from contextlib import suppress

from wakeful.config.home import Home


def scratch_folder(home: Home, run_id: str) -> str:
    return os.path.join(os.path.realpath(home.path("sandbox", "tmp")), run_id)


def remove_scratch(folder: str) -> None:
    """Some tools leave folders that even their owner may not change."""
    for _, names, _, parent in os.fwalk(folder) if os.path.isdir(folder) else ():
        for name in names:
            with suppress(OSError):
                if stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode):
                    os.chmod(name, 0o700, dir_fd=parent)
    shutil.rmtree(folder, ignore_errors=True)
