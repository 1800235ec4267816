"""A real detector whose answers a test sets."""

import json
import os

from tests.support.host import eventually

_SCRIPT = "cat >> requests; echo >> requests; [ ! -p gate ] || cat gate >&2; cat answer"


class Detector:
    def __init__(self, workspace):
        self._folder = workspace
        self.trigger = {
            "source": {"type": "time"},
            "detector": {
                "type": "command",
                "command": {"executable": "sh", "args": ["-c", _SCRIPT]},
            },
        }
        self.quiet()

    def quiet(self, **control):
        self._answer({"decision": "quiet", **control})

    def activate(self, event, summary="News", **control):
        happened = {"id": event, "kind": "test", "occurredAt": "2027-03-01T00:00:00Z"}
        self._answer(
            {"decision": "activate", "event": happened, **control}, handoff={"summary": summary}
        )

    def fail(self):
        (self._folder / "answer").unlink()

    def hold(self):
        """Checks wait from now on, until `release`."""
        os.mkfifo(self._folder / "gate")

    def release(self):
        (self._folder / "gate").unlink()

    @property
    def requests(self):
        file = self._folder / "requests"
        return [json.loads(line) for line in file.read_text().split()] if file.exists() else []

    def wait_for(self, count):
        return eventually(lambda: self.requests[count - 1 :])[0]

    def _answer(self, control, **more):
        control["reason"] = {"code": control["decision"], "message": "So it is"}
        draft = self._folder / "draft"
        draft.write_text(json.dumps({"protocolVersion": 1, "control": control, **more}))
        draft.replace(self._folder / "answer")
