"""A detector that hands on the lines of the file `news` that its checkpoint has not seen."""

import json
import sys

seen = (json.load(sys.stdin)["checkpoint"]["value"] or {"seen": 0})["seen"]
with open("news") as news:
    lines = news.read().split("\n")[:-1]
control = {"decision": "quiet", "reason": {"code": "looked", "message": "Read the news"}}
reply = {"protocolVersion": 1, "control": control}
if fresh := lines[seen:]:
    event = {"id": f"from-{seen}", "kind": "news", "occurredAt": "2027-03-01T00:00:00Z"}
    control |= {"decision": "activate", "event": event, "nextCheckpoint": {"seen": len(lines)}}
    reply["handoff"] = {"summary": "News", "data": {"lines": fresh}}
print(json.dumps(reply))
