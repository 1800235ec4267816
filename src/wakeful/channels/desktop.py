"""Notifications on the desktop of the host's own user."""

import asyncio
import html
import os
import shutil
import sys

from wakeful.channels.protocol import (
    Attempt,
    Channel,
    ChannelInfo,
    Message,
    Target,
    invalid,
)
from wakeful.channels.splitting import first_piece, shorten
from wakeful.channels.verdicts import CHECK_ARRIVAL, failure
from wakeful.errors import msg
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
        raise invalid(msg("The desktop's URL takes no path or options. Write desktop://."))
    if program := _program():
        return program
    raise invalid(
        msg("Desktop notifications need notify-send. Install libnotify-bin or libnotify.")
    )


def _arguments(message: Message) -> list[str]:
    # The parser loads with the first notification, and not with the host.
    from wakeful.channels.markup.lines import plain_text
    from wakeful.channels.markup.reading import read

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
