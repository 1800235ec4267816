"""Turning a voice note into words, before its message is acted on."""

import asyncio
import io
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from wakeful.agents.audio import format_of
from wakeful.channels.chat.protocol import LARGEST_FILE, cannot_download
from wakeful.channels.router import ChannelRouter
from wakeful.config.channels import Channel
from wakeful.config.settings import LiveSettings
from wakeful.domain.chat import File, Heard
from wakeful.errors import WakefulError
from wakeful.runtimes.registry import Runtimes

_TIME_LIMIT = 120.0
_MOST_NOTES = 3


@dataclass(frozen=True)
class Spoken:
    words: str = ""
    trouble: str | None = None


def voice_notes(heard: Heard) -> list[File]:
    return [it for it in heard.files if it.kind == "voice"]


@dataclass
class Transcriber:
    settings: LiveSettings
    router: ChannelRouter
    runtimes: Runtimes

    async def hear(self, channel: Channel, heard: Heard) -> Spoken:
        if self.settings.get().transcription_model is None:
            return Spoken(trouble="Set `transcription_model` in config.toml, or write it.")
        if len(notes := voice_notes(heard)) > _MOST_NOTES:
            return Spoken(trouble=f"One message can have {_MOST_NOTES} of them at most.")
        try:
            async with asyncio.timeout(_TIME_LIMIT):
                words = "\n".join([await self._words_in(channel, it) for it in notes]).strip()
        except TimeoutError:
            return Spoken(trouble=f"That took over {_TIME_LIMIT:g} seconds.")
        except (WakefulError, OSError) as error:
            return Spoken(trouble=str(error))
        return Spoken(words) if words else Spoken(trouble="No words were found in it.")

    async def _words_in(self, channel: Channel, note: File) -> str:
        if (note.size or 0) > LARGEST_FILE:
            raise cannot_download(f"It is over {LARGEST_FILE >> 20} MiB")
        sound = await self.router.bots.download(channel, note)
        with TemporaryDirectory(prefix="wakeful-voice-") as folder:
            path = Path(folder, f"note.{format_of(io.BytesIO(sound), 'The note')}")
            await asyncio.to_thread(path.write_bytes, sound)
            return await self.runtimes.builtin.transcribe(path) or ""
