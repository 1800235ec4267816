"""`wakeful gate`: runs a script written for Hermes as a detector or as a task's script."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from datetime import UTC, datetime
from typing import Any

from wakeful.cli.commands import Invocation
from wakeful.errors import WakefulError

_LONGEST_HANDOFF = 32_000  # Bytes. A detector's text must fit in 32 KiB.


def gate(call: Invocation) -> dict[str, Any]:
    script = call.fields["script"]
    output = _run(script, call.fields.get("python"), call.fields.get("folder"))
    has_news = bool(output) and not _says_sleep(output.rpartition("\n")[2])
    if "print" not in call.fields:
        name = os.path.basename(script)
        print(json.dumps({"protocolVersion": 1} | (_wake(name, output) if has_news else _quiet())))
    elif has_news:
        print(output)
    return {}


def _run(script: str, python: str | None, folder: str | None) -> str:
    if not os.path.isfile(script):
        raise WakefulError("file_unreadable", f"There is no script {script}. Put it back.")
    is_shell = script.lower().endswith((".sh", ".bash"))
    program = "bash" if is_shell else python or shutil.which("python3") or sys.executable
    try:
        ran = subprocess.run(
            [program, script],
            cwd=folder or os.path.dirname(script),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        message = f"{os.path.basename(script)} cannot start: {error.filename}: {error.strerror}."
        raise WakefulError("script_failed", message) from None
    output, complaints = ran.stdout.strip(), ran.stderr.strip()
    print(ran.stderr, end="", file=sys.stderr)
    if ran.returncode != 0:
        print(output, file=sys.stderr)
        why = (complaints or output).rpartition("\n")[2] or "It said nothing."
        message = f"{os.path.basename(script)} ended with status {ran.returncode}. {why}"
        raise WakefulError("script_failed", message)
    return output


def _says_sleep(line: str) -> bool:
    try:
        said = json.loads(line)
    except (ValueError, RecursionError):
        return False
    return isinstance(said, dict) and said.get("wakeAgent") is False


def _quiet() -> dict[str, Any]:
    reason = {"code": "gate_closed", "message": "The script had nothing for the agent"}
    return {"control": {"decision": "quiet", "reason": reason}}


def _wake(name: str, output: str) -> dict[str, Any]:
    if len(output.encode()) > _LONGEST_HANDOFF:
        # At a line's end, where there is one: half of a secret would not be masked.
        kept = output.encode()[:_LONGEST_HANDOFF].decode(errors="ignore")
        output = f"{kept.rpartition(chr(10))[0] or kept}\n[The rest was cut.]"
    # The same output twice wakes the agent twice, so no two events have one id.
    now = datetime.now(UTC).isoformat(timespec="seconds")
    event = {"id": uuid.uuid4().hex, "kind": "script.output", "occurredAt": now}
    reason = {"code": "gate_open", "message": f"{name} printed something"}
    return {
        "control": {"decision": "activate", "reason": reason, "event": event},
        "handoff": {"summary": f"The script output, from {name}", "text": output},
    }
