"""Sends a command's request to the host, and warns if the host is of another version."""

import sys
from functools import cache

from wakeful import __version__
from wakeful.cli.table import Command, UsageError
from wakeful.client.connection import Connection, Data
from wakeful.client.connection import Unreachable as Unreachable
from wakeful.errors import WakefulError


def request(command: Command, fields: Data) -> Data:
    assert command.method is not None
    connection = Connection()
    try:
        return connection.request(command.method, command.path, fields, slow=command.slow)
    except WakefulError as error:
        if error.code in ("usage", "input_invalid"):
            raise UsageError(error.message, error.code) from None
        raise
    finally:
        _warn_if_different(connection.host_version)


@cache
def _warn_if_different(theirs: str | None) -> None:
    if theirs is None or theirs == __version__:
        return
    from wakeful.cli.terminal import plain

    print(
        f"warning: The host is version {plain(theirs)}, and this command is {__version__}. "
        "Install the same for both, then run `wakeful host restart --drain`.",
        file=sys.stderr,
    )
