"""What the peers have in common: a gateway process, and a CLI."""

import os
import subprocess
from pathlib import Path

from tests.support.host import eventually


class Peer:
    program: Path
    serves = ("gateway", "run")
    rounds = 5
    """How often a figure is taken that needs a new home each time."""

    def __init__(self, folder):
        self.folder = folder
        self.env = {"PATH": os.defpath, "HOME": str(folder), "TZ": "UTC"}
        self.process = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def start(self):
        self.launch()
        eventually(self.is_ready, timeout=600)
        return self

    def launch(self):
        self.process = subprocess.Popen(
            [self.program, *self.serves],
            env=self.env,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def close(self):
        if self.process:
            self.process.terminate()
            self.process.wait(120)

    def must(self, *words):
        done = subprocess.run(
            [self.program, *words],
            env=self.env,
            cwd=self.folder,
            input="",
            capture_output=True,
            text=True,
            timeout=180,
        )
        assert done.returncode == 0, done
        return done.stdout
