"""The audio files of records, which are kept in the home."""

import os
import shutil
from pathlib import Path
from typing import BinaryIO

from wakeful.config.home import Home
from wakeful.errors import WakefulError

LARGEST_AUDIO = 500 * 1024 * 1024
_FORMATS = "Give MP3, M4A, WAV, Ogg, FLAC, AAC or WebM."
# Browsers and phones record sound in containers that are named for video.
_ALSO_FOR_SOUND = ("webm", "mp4", "3gp")


class AudioFiles:
    def __init__(self, home: Home) -> None:
        self._folder = Path(home.path("records"))

    def path(self, name: str) -> str:
        return str(self._folder / name)

    def keep(self, source: str, record_id: str) -> str:
        """Copy the file in, and give the copy's name."""
        if os.path.exists(source) and not os.path.isfile(source):  # A pipe would never open.
            raise WakefulError(
                "audio_invalid", "{source} is not audio. {formats}", source=source, formats=_FORMATS
            )
        try:
            original = open(source, "rb")  # noqa: SIM115
        except OSError as error:
            raise WakefulError(
                "audio_unreadable",
                "Cannot read {source}: {strerror}.",
                source=source,
                strerror=error.strerror,
            ) from None
        with original:
            return self.keep_open(original, source, record_id)

    def keep_open(self, original: BinaryIO, called: str, record_id: str) -> str:
        name = f"{record_id}.{_format_of(original, called)}"
        self._folder.mkdir(mode=0o700, exist_ok=True)
        draft = f".draft-{name}"  # Or a fleet could pass on half of it.
        try:
            with open(self.path(draft), "xb") as copy:
                shutil.copyfileobj(original, copy)
                copy.flush()
                os.fsync(copy.fileno())  # The owner may delete the original as soon as we reply.
            os.rename(self.path(draft), self.path(name))
        except OSError:
            self.delete(draft)
            raise
        return name

    def delete(self, name: str) -> None:
        (self._folder / name).unlink(missing_ok=True)


def _format_of(file: BinaryIO, path: str) -> str:
    """Told by the content, since a transcription service goes by the file's ending."""
    import filetype  # type: ignore[import-untyped]

    kind, size = filetype.guess(file.read(8192)), file.seek(0, os.SEEK_END)
    file.seek(0)
    if kind is None or not (kind.mime.startswith("audio/") or kind.extension in _ALSO_FOR_SOUND):
        found = f"is {kind.mime}, not audio" if kind else "is not audio" if size else "is empty"
        raise WakefulError("audio_invalid", f"{path} {found}. {_FORMATS}")
    if size > LARGEST_AUDIO:
        raise WakefulError(
            "audio_too_large",
            "{path} is over {largest_audio} MiB. Compress it, or cut it into parts.",
            path=path,
            largest_audio=LARGEST_AUDIO >> 20,
        )
    return str(kind.extension)
