"""Dated Markdown files in a folder."""

import asyncio
import errno
import itertools
import os
import re
from pathlib import Path
from urllib.parse import unquote
from zoneinfo import ZoneInfo

from wakeful.channels.protocol import (
    Attempt,
    Channel,
    ChannelInfo,
    Message,
    Target,
    invalid,
)
from wakeful.channels.threads import on_own_thread
from wakeful.channels.verdicts import CHECK_ARRIVAL, failure
from wakeful.config.home import write_private
from wakeful.errors import msg

_LASTING = (
    *(errno.EACCES, errno.EPERM, errno.EROFS),
    *(errno.EEXIST, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP),
)
_LONGEST_SLUG = 80  # Bytes. Two of them and the date stay under a name's limit of 255.


class Folder(Channel):
    def __init__(self, time_limit: float) -> None:
        self._time_limit = time_limit

    async def inspect(self, url: str) -> ChannelInfo:
        _folder(url)
        return ChannelInfo("Folder", url)

    async def send(self, target: Target, message: Message, part: int) -> Attempt:
        folder = _folder(target.url)
        try:
            async with asyncio.timeout(self._time_limit):
                return await on_own_thread(lambda: _deliver(folder, message))
        except TimeoutError:
            return failure("unknown", f"The disk that holds {folder} hangs", "", CHECK_ARRIVAL)


def _folder(url: str) -> Path:
    written = re.fullmatch(r"file://(/[^?#]*)", url, re.IGNORECASE)
    if not written or "%00" in url:
        raise invalid(
            msg(
                "A folder's URL is file:// and an absolute path, as in file:///home/me/briefs. It "
                "takes no options: write ? as %3F and # as %23."
            )
        )
    return Path(unquote(written[1]))


def _deliver(folder: Path, message: Message) -> Attempt:
    try:
        _write(folder, message)
    except OSError as error:
        cause, words = f"Nothing could be written in {folder}", error.strerror or ""
        if error.errno in _LASTING:
            return failure("refused", cause, words, "Name a folder that the host may write to.")
        return failure("not_sent", cause, words, "Check that the disk is there and has room.")
    return Attempt("sent")


def _write(folder: Path, message: Message) -> None:
    text = message.text.removesuffix("\n")
    content = f"# {message.headline}\n\n{text}\n"
    local = message.at.astimezone(ZoneInfo(message.zone))
    # With the id in its name, no other message competes for a file, and a repeat finds its own.
    words = (f"{local:%Y-%m-%d-%H%M}", _slug(message.task_name), _slug(message.id))
    stem = "-".join(filter(None, words))
    folder.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        file = folder / (f"{stem}.md" if number == 1 else f"{stem}-{number}.md")
        if not os.path.lexists(file):
            write_private(str(file), content)
            break
        if file.is_file() and file.read_bytes() == content.encode():
            break
    _flush(folder)


def _flush(folder: Path) -> None:
    """A file's name is part of its folder, and must survive a power cut too."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Network disks may not offer it.
            raise
    finally:
        os.close(descriptor)


def _slug(name: str) -> str:
    slug = re.sub(r"\W+", "-", name.lower())
    return slug.encode()[:_LONGEST_SLUG].decode(errors="ignore").strip("-")
