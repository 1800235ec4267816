"""Wakes the model for files that arrive in a folder, once they have stopped growing.

Usage: inbox.py FOLDER
"""

import hashlib
import json
import sys
from pathlib import Path

BATCH = 100

request = json.load(sys.stdin)
checkpoint = request["checkpoint"]
before = checkpoint["value"] or {"sizes": {}, "told": []}
sizes = {
    file.name: file.stat().st_size
    for file in sorted(Path(sys.argv[1]).iterdir())
    if file.is_file() and not file.name.startswith(".")
}
told = [name for name in before["told"] if name in sizes]
ready = [n for n in sizes if n not in told and before["sizes"].get(n) == sizes[n]][:BATCH]

control = {"decision": "quiet", "reason": {"code": "nothing_ready", "message": "No file is ready"}}
reply = {"protocolVersion": 1, "control": control}
after = {"sizes": {n: sizes[n] for n in sizes if n not in told + ready}, "told": told + ready}
if after != before:
    control["nextCheckpoint"] = after
if ready:
    summary = f"{len(ready)} new in {sys.argv[1]}"
    names = hashlib.sha256(json.dumps(ready).encode()).hexdigest()[:12]
    control["decision"] = "activate"
    control["reason"] = {"code": "files_ready", "message": summary}
    control["event"] = {
        "id": f"inbox-{checkpoint['revision']}-{names}",
        "kind": "inbox.files",
        "occurredAt": request["invocation"]["checkedAt"],
    }
    reply["handoff"] = {"summary": summary, "data": {"files": ready}}
json.dump(reply, sys.stdout)
