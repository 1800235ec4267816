"""The environment of a child: an allow-list, the creator's PATH, and what the task grants."""

import io
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from dotenv.parser import parse_stream

from wakeful.config.masking import SHORTEST_SECRET
from wakeful.errors import WakefulError

_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS")
NETWORK_SETTINGS = (*CERTIFICATES, *_PROXIES, *map(str.lower, _PROXIES))
_INHERITED = (
    *("HOME", "USER", "LOGNAME", "USERPROFILE", "USERNAME", "TMPDIR", "TEMP", "TMP"),
    *("SystemRoot", "SYSTEMROOT", "WINDIR", "ComSpec", "COMSPEC", "PATHEXT"),
    *("APPDATA", "LOCALAPPDATA", "PROGRAMDATA"),
    *NETWORK_SETTINGS,
)
# The last one holds `wakeful` itself, which a run needs for `wakeful task exit`.
_USUAL_FOLDERS = (
    *("/usr/local/bin", "/opt/homebrew/bin", "/usr/bin", "/bin"),
    os.path.expanduser("~/.local/bin"),
    os.path.dirname(sys.executable),
)
_LOCALE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
_LOCALE_NAME = re.compile("LANG$|LC_")
_LARGEST_ENV_FILE = 128 * 1024
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH|DSN", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")


def child_environment(path: str = "", granted: Mapping[str, str] | None = None) -> dict[str, str]:
    folders = dict.fromkeys(filter(None, [*path.split(os.pathsep), *_USUAL_FOLDERS]))
    return {
        **{name: os.environ[name] for name in _INHERITED if name in os.environ},
        "PATH": os.pathsep.join(folders),
        "LANG": _LOCALE,
        # It would override a locale that the task chose.
        **({} if any(map(_LOCALE_NAME.match, granted or ())) else {"LC_ALL": _LOCALE}),
        "PYTHONUTF8": "1",
        "PYTHONIOENCODING": "utf-8",
        **(granted or {}),
    }


def read_env_file(path: str) -> dict[str, str]:
    """The variables in a .env file, taken as written: nothing is expanded from the host's own."""
    file = Path(path)
    try:
        if not file.is_file():
            raise WakefulError(
                "env_file_missing",
                "There is no file {path}. Create it, or change {--env-file}.",
                path=path,
            )
        if file.stat().st_size > _LARGEST_ENV_FILE:
            raise WakefulError(
                "env_file_invalid", "{path} is over the limit of 128 KiB.", path=path
            )
        text = file.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise WakefulError(
            "env_file_invalid", "{path} cannot be read as UTF-8: {error}", path=path, error=error
        ) from None
    variables = {}
    for entry in parse_stream(io.StringIO(text)):
        written = entry.original.string
        if entry.error or "\0" in written or (entry.key and entry.value is None):
            # The line itself is not quoted, since it may hold a secret.
            line = entry.original.line + written[: -len(written.lstrip())].count("\n")
            raise WakefulError(
                "env_file_invalid", "Line {line} of {path} is not NAME=value.", line=line, path=path
            )
        if entry.key and entry.value is not None:
            variables[entry.key] = entry.value
    return variables


def looks_secret(name: str, value: str) -> bool:
    """Whether a variable is better stored as a secret. A very short value cannot be one."""
    suspect = _SECRET_NAME.search(name) or "HOOK" in name.upper() or _URL_PASSWORD.search(value)
    return bool(suspect) and len(value) >= SHORTEST_SECRET


def secret_values(variables: Mapping[str, str]) -> list[str]:
    """The values in a .env file that must be masked. Masking DEBUG=true too would garble output."""
    named = [value for name, value in variables.items() if _SECRET_NAME.search(name)]
    passwords = [found for value in variables.values() for found in _URL_PASSWORD.findall(value)]
    return [value for value in named if len(value) >= 8] + passwords
