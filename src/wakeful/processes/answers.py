"""A child's pipe for answers. The tool child imports this, so it must stay quick to load."""

import json
import os


class Answers:
    """Takes stdout for itself, so that whatever a library prints goes to stderr."""

    def __init__(self) -> None:
        self._pipe = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)

    def send(self, number: int, answer: object, kind: str = "answer") -> None:
        self._pipe.write(json.dumps({"id": number, kind: answer}) + "\n")
        self._pipe.flush()
