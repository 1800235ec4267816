"""Asking the host, with its refusals sorted by exit status."""

from wakeful.cli.table import Command, UsageError
from wakeful.cli.versions import warn_if_different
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
        warn_if_different(connection.host_version)
