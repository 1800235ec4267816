"""The channels on the host's own machine: desktop notifications, and Markdown files in a folder."""

import asyncio
import errno
import html
import itertools
import os
import re
import shutil
import sys
from pathlib import Path
from urllib.parse import unquote
from zoneinfo import ZoneInfo

from wakeful.channels.outcomes import CHECK_ARRIVAL, failure
from wakeful.channels.protocol import Attempt, Channel, ChannelInfo, Message, Target, invalid
from wakeful.channels.sending import on_own_thread
from wakeful.config.home import sync_folder, write_private
from wakeful.processes.environment import child_environment
from wakeful.processes.scope import Supervisor, say_exit

_SCREENS = ("DISPLAY", "WAYLAND_DISPLAY")
_SESSION = (*_SCREENS, "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR", "XAUTHORITY")
_LONGEST_TITLE, _LONGEST_TEXT, _MOST_LINES = 100, 200, 4
_LONGEST_READ = 4000
_APPLESCRIPT = (
    *("-e", "on run argv"),
    *("-e", "display notification (item 2 of argv) with title (item 1 of argv)"),
    *("-e", "end run"),
)

_LASTING = (
    *(errno.EACCES, errno.EPERM, errno.EROFS),
    *(errno.EEXIST, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP),
)
_LONGEST_SLUG = 80  # Bytes. Two of them and the date stay under a name's limit of 255.


def has_desktop() -> bool:
    if sys.platform == "darwin":
        in_view = "SSH_CONNECTION" not in os.environ
    else:
        in_view = any(map(os.environ.get, _SCREENS))
    return in_view and _program() is not None


class Desktop(Channel):
    def __init__(self, supervisor: Supervisor, time_limit: float) -> None:
        self._supervisor = supervisor
        self._time_limit = time_limit

    async def inspect(self, url: str) -> ChannelInfo:
        _program_for(url)
        return ChannelInfo("Desktop", "desktop://")

    async def send(self, target: Target, message: Message, part: int) -> Attempt:
        command = [_program_for(target.url), *await asyncio.to_thread(_arguments, message)]
        env = child_environment(granted={n: os.environ[n] for n in _SESSION if n in os.environ})
        said = bytearray()
        scope = self._supervisor.scope()
        try:
            child = await scope.spawn(command, env=env, stdout=said.extend, stderr=said.extend)
            async with asyncio.timeout(self._time_limit):
                status = await child.wait()
        except TimeoutError:
            return failure("unknown", "The desktop did not answer", "", CHECK_ARRIVAL)
        except OSError as error:
            return failure("not_sent", f"{command[0]} did not start", str(error), "Check it.")
        finally:
            await scope.close()
        if status == 0:
            return Attempt("sent")
        words = " ".join(said.decode(errors="replace").split())[:300] or say_exit(status)
        # D-Bus's two ways to say that the request left and no reply came.
        if status < 0 or "Timeout" in words or "NoReply" in words:
            return failure("unknown", "The desktop did not answer", words, CHECK_ARRIVAL)
        fix = "Log in, and start the host from inside that desktop session."
        return failure("not_sent", "The desktop showed nothing", words, fix)


def _program() -> str | None:
    return shutil.which("osascript" if sys.platform == "darwin" else "notify-send")


def _program_for(url: str) -> str:
    if url.lower() != "desktop://":
        raise invalid("The desktop's URL takes no path or options. Write desktop://.")
    if program := _program():
        return program
    raise invalid("Desktop notifications need notify-send. Install libnotify-bin or libnotify.")


def _arguments(message: Message) -> list[str]:
    # The parser loads with the first notification, and not with the host.
    from wakeful.channels.markup.lines import plain_text
    from wakeful.channels.markup.reading import read
    from wakeful.channels.markup.splitting import first_piece, shorten

    title = shorten(message.headline, _LONGEST_TITLE, len)
    source = message.text.rstrip()
    whole = plain_text(read(source[:_LONGEST_READ], from_script=message.from_script))
    text = first_piece(whole, _LONGEST_TEXT, lambda piece: piece.count("\n") <= _MOST_LINES)
    if text != whole or len(source) > _LONGEST_READ:
        text = f"{text.rstrip()}…\nAll of it: {message.whereabouts}"
    if sys.platform == "darwin":
        return [*_APPLESCRIPT, "--", title, text]
    # notify-send expands backslashes in the text, and the desktop then reads it as markup.
    text = html.escape(text, quote=False).replace("\\", "\\\\")
    urgency = "critical" if message.failed else "normal"
    return ["--app-name=Wakeful", f"--urgency={urgency}", "--", title, text]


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
            "A folder's URL is file:// and an absolute path, as in file:///home/me/briefs. It "
            "takes no options: write ? as %3F and # as %23."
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
    sync_folder(folder)


def _slug(name: str) -> str:
    slug = re.sub(r"\W+", "-", name.lower())
    return slug.encode()[:_LONGEST_SLUG].decode(errors="ignore").strip("-")
