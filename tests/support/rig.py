"""What a runtime needs around it, without a host."""

import asyncio
from pathlib import Path

import pytest

from wakeful.config.home import Home
from wakeful.config.secrets import Secrets
from wakeful.config.settings import LiveSettings
from wakeful.processes.scope import Supervisor


class BareRig:
    """Keeps one event loop, so that many tests can share a worker."""

    def __init__(self, folder: Path):
        self.home = Home(str(folder))
        self.home.create()
        self.workspace = folder
        self.settings, self.secrets = LiveSettings(self.home.config), Secrets(self.home)
        self.supervisor = Supervisor(folder / "processes")
        self._runner = asyncio.Runner()
        self.wait = self._runner.run

    @classmethod
    def session_fixture(cls):
        @pytest.fixture(scope="session")
        def shared_rig(tmp_path_factory):
            rig = cls(tmp_path_factory.mktemp("home"))
            yield rig
            rig.close()

        return shared_rig

    def configure(self, text):
        draft = Path(self.home.path("draft"))
        draft.write_text(text)
        draft.replace(self.home.config)

    def forget_secrets(self):
        for name in self.secrets.names():
            self.secrets.delete(name)

    def close(self):
        self._runner.close()
        self.supervisor.close()
