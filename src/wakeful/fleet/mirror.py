"""Keeping secrets, channels, profiles, recordings and approvals the same in every home.

They stay files, which runs read and people edit. The ledger holds a sealed copy of each.
"""

import asyncio
import json
import logging
import os
import re
import stat
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from cryptography.exceptions import InvalidTag

from wakeful.config.home import write_private
from wakeful.engine.parts import Parts
from wakeful.fleet.key import Key
from wakeful.ledger.fleet.books import FleetBooks
from wakeful.ledger.fleet.files import SharedFile
from wakeful.ledger.ledger import Books

log = logging.getLogger(__name__)

SHARED = ("secrets", "channels", "profiles", "records", "sandbox/approved")
LARGEST_FILE = 32 * 1024 * 1024
_DEEPEST = 16
_MOST_NAMED = 5
_UNSHARED = re.compile(r"\.draft-.*|\.git|__pycache__")

Stamp = list[int]
"""Changes whenever a file does."""


class Mirror:
    def __init__(self, parts: Parts, key: Key) -> None:
        self._parts = parts
        self._key = key
        self._home = Path(parts.home.folder)
        self._notes = self._home / "fleet-files.json"
        self._turn = asyncio.Lock()
        self._agreed: dict[str, tuple[int, Stamp | None]] = {}
        """For each file, its version and stamp when the home and the ledger last agreed."""
        with suppress(FileNotFoundError, ValueError):
            self._agreed = json.loads(self._notes.read_bytes())
        self._aside: str | None = None
        self._left_out: list[str] = []
        self._fault: str | None = None
        self.version = 0

    @property
    def troubles(self) -> list[str]:
        aside = f"Some of its files differed from the fleet's, and were moved to {self._aside}."
        return [*filter(None, [self._fault, self._aside and aside]), *self._left_out[:_MOST_NAMED]]

    async def sync(self) -> None:
        async with self._turn:
            try:
                while await self._exchange():
                    pass
            except (OSError, InvalidTag) as error:
                self._fault = (
                    f"It cannot exchange files with the fleet, and may take no work: {error!r}"
                )
                raise
            self._fault = None

    async def _exchange(self) -> bool:
        """True if it sent something, and so has yet to see the latest version."""
        ledger, joining = self._parts.ledger, self.version == 0
        versions = await ledger.read(lambda it: FleetBooks(it).files.versions_after(self.version))
        stamps = await asyncio.to_thread(self._scan)
        if joining:  # The ledger may be a new one, or one from a backup.
            self._agreed = {path: it for path, it in self._agreed.items() if path in versions}
        theirs = {it for it in versions if _is_shared(it) and versions[it] != self._last(it)[0]}
        ours = {it for it in {*stamps, *self._agreed} if stamps.get(it) != self._last(it)[1]}
        # A home that was wiped, or is not mounted, must not empty all the others.
        there = () if joining else tuple(f"{it}/" for it in SHARED if (self._home / it).is_dir())
        wiped = {path for path in ours - stamps.keys() if not path.startswith(there)}
        to_send = ours - wiped - theirs if joining else ours - wiped
        theirs |= wiped
        try:
            for path in sorted(theirs - to_send):
                file = await ledger.read(partial(_get, path))
                await asyncio.to_thread(self._receive, file, contested=path in ours)
            for path in sorted(to_send):
                await self._send(path, stamps.get(path))
        finally:
            if theirs or ours:
                await asyncio.to_thread(write_private, str(self._notes), json.dumps(self._agreed))
        if any(path.startswith("channels/") for path in theirs | ours):
            await asyncio.to_thread(self._parts.routes.channels.load)
        self.version = max(versions.values(), default=self.version)
        return bool(to_send)

    def _last(self, path: str) -> tuple[int, Stamp | None]:
        return self._agreed.get(path, (0, None))

    async def _send(self, path: str, stamp: Stamp | None) -> None:
        def seal() -> bytes | None:
            try:
                return self._key.seal(path, (self._home / path).read_bytes()) if stamp else None
            except FileNotFoundError:
                return None

        sealed, executable = await asyncio.to_thread(seal), bool(stamp and stamp[0] & stat.S_IXUSR)
        version = await self._parts.ledger.write(
            lambda it: FleetBooks(it).files.put(path, sealed, self._parts.clock.now(), executable)
        )
        self._agreed[path] = version, stamp

    def _receive(self, file: SharedFile, *, contested: bool) -> None:
        target = self._home / file.path
        content = file.sealed and self._key.open(file.path, file.sealed)
        if contested and target.exists() and target.read_bytes() != content:
            self._aside = self._aside or mkdtemp(dir=self._home, prefix="replaced-")
            os.renames(target, Path(self._aside, file.path))
            log.warning("%s differed from the fleet's, and is now in %s", file.path, self._aside)
        if content is None:
            target.unlink(missing_ok=True)
            with suppress(OSError):  # A profile or a skill is gone only once its folder is.
                for folder in Path(file.path).parents[:-2]:
                    with suppress(OSError):
                        (self._home / folder / "skills").rmdir()
                    (self._home / folder).rmdir()
        else:
            target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_private(str(target), content)
            target.chmod(0o700 if file.executable else 0o600)
        self._agreed[file.path] = file.version, None if content is None else _stamp(target.stat())

    def _scan(self) -> dict[str, Stamp]:
        stamps, left_out = {}, []
        for top in SHARED:
            for folder, folders, names in os.walk(self._home / top, followlinks=True):
                within = Path(folder).relative_to(self._home)
                shallow = len(within.parts) < _DEEPEST
                folders[:] = [it for it in folders if shallow and not _UNSHARED.fullmatch(it)]
                for path in (f"{within}/{it}" for it in names if not _UNSHARED.fullmatch(it)):
                    with suppress(FileNotFoundError):
                        if why := _unfit(self._home, path, found := (self._home / path).stat()):
                            left_out.append(f"{path!r} {why}, so the other hosts do not get it.")
                            if last := self._last(path)[1]:
                                stamps[path] = last
                        else:
                            stamps[path] = _stamp(found)
        self._left_out = left_out
        return stamps


def _unfit(home: Path, path: str, found: os.stat_result) -> str | None:
    if found.st_size > LARGEST_FILE:
        return f"is over {LARGEST_FILE >> 20} MiB"
    readable = stat.S_ISREG(found.st_mode) and os.access(home / path, os.R_OK)
    return None if readable and path.isprintable() else "cannot be read"


def _stamp(found: os.stat_result) -> Stamp:
    return [found.st_mode, found.st_size, found.st_mtime_ns, found.st_ino]


def _is_shared(path: str) -> bool:
    return path.startswith(tuple(f"{top}/" for top in SHARED)) and ".." not in path.split("/")


def _get(path: str, books: Books) -> SharedFile:
    file = FleetBooks(books).files.get(path)
    assert file is not None
    return file
