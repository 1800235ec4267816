"""Wakes the model for new lines of a log that match a pattern. It follows rotation.

Usage: log_errors.py FILE PATTERN
"""

import json
import os
import re
import sys

request = json.load(sys.stdin)
path, pattern = sys.argv[1:]
before = request["checkpoint"]["value"]

with open(path, "rb") as log:
    info = os.fstat(log.fileno())
    if before is None:
        start = info.st_size  # What was logged before the first check is not news.
    elif before["inode"] == info.st_ino and before["offset"] <= info.st_size:
        start = before["offset"]
    else:
        start = 0
    log.seek(start)
    found, offset = [], start
    # Stop at a line that is still being written, or when the hand-off is full. The rest can wait.
    while (line := log.readline()).endswith(b"\n") and len(found) < 30:
        offset += len(line)
        if re.search(pattern, line.decode(errors="replace")):
            found.append(line[:300].decode(errors="replace").rstrip())

control = {"decision": "quiet", "reason": {"code": "no_match", "message": "No new line matches"}}
reply = {"protocolVersion": 1, "control": control}
if (after := {"inode": info.st_ino, "offset": offset}) != before:
    control["nextCheckpoint"] = after
if found:
    summary = f"{len(found)} new in {path}"
    control["decision"] = "activate"
    control["reason"] = {"code": "lines_match", "message": summary}
    control["event"] = {
        "id": f"log-{request['checkpoint']['revision']}-{offset}",
        "kind": "log.match",
        "occurredAt": request["invocation"]["checkedAt"],
    }
    reply["handoff"] = {"summary": summary, "text": "\n".join(found)}
json.dump(reply, sys.stdout)
