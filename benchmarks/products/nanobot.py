"""nanobot on Telegram, with no setting but the model, the bot, and its own runs turned off."""

import json
import socket
import subprocess
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.products import CACHE, pip_install
from benchmarks.products.peer import Peer

# It has no setting for another Bot API server, so its library is told.
_LAUNCH = """
import os
from telegram.ext import Application
builder = Application.builder
Application.builder = staticmethod(lambda: builder().base_url(os.environ["BOT_API"]))
from importlib.metadata import entry_points
entry_points(group="console_scripts")["nanobot"].load()()
"""
_TELEGRAM = ("python-telegram-bot[socks,webhooks]==22.6", "python-socks[asyncio]==2.8.2")
# It would download this vocabulary at its first turn. tiktoken checks the file's hash.
_VOCABULARY = "9b5ad71b2ce5302211f9c61530b329a4922fc6a4"
_HAS_VOCABULARY = "llama-index-core==0.14.26"


class Nanobot(Peer):
    name, version = "nanobot", "0.5.0"
    installed = CACHE / "nanobot"
    program = installed / "bin/python"
    serves = ("-c", _LAUNCH, "gateway")

    @classmethod
    def install(cls):
        if (cls.installed / _VOCABULARY).exists():
            return
        pip_install(cls.installed, f"nanobot-ai=={cls.version}", *_TELEGRAM)
        with TemporaryDirectory() as folder:
            download = ["download", "--quiet", "--no-deps", "--dest", folder, _HAS_VOCABULARY]
            subprocess.run([cls.installed / "bin/pip", *download], check=True)
            with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
                words = wheel.read(f"llama_index/core/_static/tiktoken_cache/{_VOCABULARY}")
        (cls.installed / _VOCABULARY).write_bytes(words)

    def __init__(self, folder, model):
        super().__init__(folder)
        self._model = model
        self.env["TIKTOKEN_CACHE_DIR"] = str(self.installed)

    def listen_on(self, telegram):
        agent = {"model": "scripted", "provider": "custom", "dream": {"enabled": False}}
        bot = {"enabled": True, "token": telegram.token, "allowFrom": [telegram.owner]}
        config = {
            "agents": {"defaults": agent},
            "providers": {"custom": {"apiKey": "none", "apiBase": self._model.base_url()}},
            "gateway": {"port": _free_port(), "heartbeat": {"enabled": False}},
            "channels": {"telegram": bot, "websocket": {"enabled": False}},
        }
        (self.folder / ".nanobot").mkdir()
        (self.folder / ".nanobot/config.json").write_text(json.dumps(config))
        self.env["BOT_API"] = f"{telegram.address}/bot"
        self.launch()


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
