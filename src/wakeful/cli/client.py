"""Finding the host and asking it."""

import json
import os
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import urlencode, urlsplit

from wakeful.cli.table import Command, UsageError
from wakeful.cli.versions import compare_versions
from wakeful.config.home import Home
from wakeful.errors import WakefulError

_CONNECT_TIMEOUT = 5
_REPLY_TIMEOUT = 60
_START_ONE = "Start one with `wakeful host start`, or `wakeful serve` in the foreground."


class Unreachable(WakefulError):
    def __init__(self, message: str) -> None:
        super().__init__("host_unreachable", message)


def home_address(home: Home) -> dict[str, Any] | None:
    """Trusted only while the home is locked: a dead host's port may be anyone's by now."""
    try:
        with open(home.address, "rb") as file:
            return dict(json.load(file)) if home.host_pid() else None
    except FileNotFoundError:
        return None


def find_host() -> tuple[str, str]:
    url, token = os.environ.get("WAKEFUL_URL"), os.environ.get("WAKEFUL_API_TOKEN")
    if url and token:
        return url.rstrip("/"), token.strip()
    home = Home()
    address = home_address(home)
    if url and (address is None or url.rstrip("/") != address["url"]):
        return url.rstrip("/"), ""  # The home's token goes to the home's host and nowhere else.
    if address is None:
        raise Unreachable(f"No host is running on {home.folder}. {_START_ONE}")
    with open(home.token, encoding="utf-8-sig") as file:
        return address["url"], (token or file.read()).strip()


def request(command: Command, fields: dict[str, Any]) -> dict[str, Any]:
    url, token = find_host()
    if not (token.isascii() and token.isprintable()):
        raise WakefulError("unauthorized", "WAKEFUL_API_TOKEN holds characters that no token has.")
    try:
        body = json.dumps(fields, ensure_ascii=False).encode()
    except UnicodeError:
        raise UsageError("An argument, the current folder or PATH is not valid UTF-8.") from None
    connection, prefix = _connect(url)
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    try:
        patient = command.slow or fields.keys() & {"wait", "follow"}
        connection.sock.settimeout(None if patient else _REPLY_TIMEOUT)
        if command.method == "GET":
            query = {k: json.dumps(v) if isinstance(v, dict) else v for k, v in fields.items()}
            connection.request("GET", f"{prefix}{command.path}?{urlencode(query)}", None, headers)
        else:
            connection.request("POST", prefix + command.path, body, headers)
        reply = json.loads(compare_versions(connection.getresponse()).read())
        if reply["success"]:
            return dict(reply["data"])
        code, message, data = reply["code"], reply["error"], reply.get("data")
    except (OSError, HTTPException, ValueError, LookupError, TypeError) as error:
        raise Unreachable(
            f"No Wakeful reply came from {url} ({error}), so the command may or may not have "
            "taken effect. See `wakeful status` and `wakeful host logs`."
        ) from None
    finally:
        connection.close()
    if code == "host_stopping":
        raise Unreachable(f"{message} {_START_ONE}")
    raise (
        UsageError(message, code) if code == "input_invalid" else WakefulError(code, message, data)
    )


def _connect(url: str) -> tuple[HTTPConnection, str]:
    try:
        parts = urlsplit(url)
        kind = {"http": HTTPConnection, "https": HTTPSConnection}[parts.scheme]
        connection = kind(parts.hostname or "", parts.port, timeout=_CONNECT_TIMEOUT)
        connection.connect()
    except (KeyError, ValueError, HTTPException):
        raise UsageError(f"WAKEFUL_URL must be like http://127.0.0.1:7411, not {url!r}.") from None
    except OSError as error:
        raise Unreachable(f"No host answers at {url} ({error}). {_START_ONE}") from None
    return connection, parts.path
