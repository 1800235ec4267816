"""Each product in a scratch home, behind the same few methods."""

import subprocess
import venv
from datetime import UTC, datetime
from pathlib import Path

PROMPT = "Say hi"
CACHE = Path(__file__).parents[2] / ".cache"


def pip_install(folder, *requirements):
    """Into a new virtual environment, as a user would."""
    venv.create(folder, clear=True, symlinks=True, with_pip=True)
    subprocess.run([folder / "bin" / "pip", "install", "--quiet", *requirements], check=True)


def iso(moment):
    return datetime.fromtimestamp(moment, UTC).isoformat()
