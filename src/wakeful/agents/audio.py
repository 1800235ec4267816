"""The audio files of records, which are kept in the home."""

import os
import shutil
from pathlib import Path
from typing import BinaryIO

from wakeful.agents.profiles import cannot_read
from wakeful.config.home import Home
from wakeful.errors import WakefulError, msg

LARGEST_AUDIO = 500 * 1024 * 1024
# Browsers and phones record sound in containers that are named for video.
_ALSO_FOR_SOUND = ("webm", "mp4", "3gp")


class AudioFiles:
    def __init__(self, home: Home) -> None:
        self._folder = Path(home.path("records"))

    def path(self, name: str) -> str:
        return str(self._folder / name)

    def keep(self, path: str, record_id: str) -> str:
        """Copy the file in, and give the copy's name."""
        if os.path.exists(path) and not os.path.isfile(path):  # A pipe would never open.
            raise _not_audio(msg("{path} is not audio.", path=path))
        try:
            original = open(path, "rb")  # noqa: SIM115
        except OSError as error:
            raise cannot_read("audio_unreadable", path, error) from None
        with original:
            return self.keep_open(original, path, record_id)

    def keep_open(self, original: BinaryIO, called: str, record_id: str) -> str:
        name = f"{record_id}.{format_of(original, called)}"
        self._folder.mkdir(mode=0o700, exist_ok=True)
        staged = f".draft-{name}"  # Or a fleet could pass on half of it.
        try:
            with open(self.path(staged), "xb") as copy:
                shutil.copyfileobj(original, copy)
                copy.flush()
                os.fsync(copy.fileno())  # The owner may delete the original as soon as we reply.
            os.rename(self.path(staged), self.path(name))
        except OSError:
            self.delete(staged)
            raise
        return name

    def delete(self, name: str) -> None:
        (self._folder / name).unlink(missing_ok=True)


def format_of(file: BinaryIO, path: str) -> str:
    """The file's format, from its content, since a transcription service goes by the ending."""
    import filetype  # type: ignore[import-untyped]

    kind, size = filetype.guess(file.read(8192)), file.seek(0, os.SEEK_END)
    file.seek(0)
    if not size:
        raise _not_audio(msg("{path} is empty.", path=path))
    if kind is None:
        raise _not_audio(msg("{path} is not audio.", path=path))
    if not (kind.mime.startswith("audio/") or kind.extension in _ALSO_FOR_SOUND):
        raise _not_audio(msg("{path} is {type}, not audio.", path=path, type=kind.mime))
    if size > LARGEST_AUDIO:
        raise WakefulError(
            "audio_too_large",
            "{path} is over {largest_audio} MiB. Compress it, or cut it into parts.",
            path=path,
            largest_audio=LARGEST_AUDIO >> 20,
        )
    return str(kind.extension)


def _not_audio(why: str) -> WakefulError:
    return WakefulError(
        "audio_invalid", "{why} Give MP3, M4A, WAV, Ogg, FLAC, AAC or WebM.", why=why
    )
