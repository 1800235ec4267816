"""The end of a server's stderr, in bounded memory and never on disk."""

import asyncio
import os
from contextlib import suppress

KEPT = 2000
_PIPE_SIZE = 65536


class LastWords:
    def __init__(self) -> None:
        self._source, sink = os.pipe()
        self.pipe = os.fdopen(sink, "w")
        self._kept = b""
        self._in_long_line = False
        os.set_blocking(self._source, False)
        asyncio.get_running_loop().add_reader(self._source, self._read)

    def text(self) -> str:
        self._read()
        return self._kept.decode(errors="replace").strip()

    def _read(self) -> None:
        """Keeps whole lines only: half of a secret could not be masked."""
        with suppress(BlockingIOError):
            self._kept += os.read(self._source, _PIPE_SIZE)
        if self._in_long_line or len(self._kept) > KEPT:
            _, newline, self._kept = self._kept[-KEPT:].partition(b"\n")
            self._in_long_line = not newline
