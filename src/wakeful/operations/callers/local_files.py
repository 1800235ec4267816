"""Files that a caller names by path, since a request is too small to carry them."""

import os
import socket

from wakeful.domain.choices import Origin
from wakeful.errors import WakefulError
from wakeful.operations.declare import Call


def is_local(call: Call, origin: Origin | None) -> bool:
    # The machine's name tells a caller at the far end of an SSH tunnel from one who is here.
    return call.same_machine and (origin is None or origin.machine in (None, socket.gethostname()))


def local_path(call: Call, origin: Origin | None, path: str) -> str:
    if not is_local(call, origin):
        raise WakefulError(
            "caller_not_local",
            "The host reads this path from its own disk, and you are on another machine. "
            "Copy it to the host's machine, and run the command there.",
        )
    return absolute_path(path)


def absolute_path(path: str) -> str:
    if not os.path.isabs(path) or "\0" in path:
        raise WakefulError(
            "path_invalid", "{path!r} is not an absolute path. Give it in full.", path=path
        )
    return path
