"""Keeping secrets, channels, profiles, recordings and approvals the same in every home.

They stay files, which runs read and people edit. The ledger holds a sealed copy of each. Where a
home and the ledger have both changed, the ledger's wins and the home's is set aside.
"""

import asyncio
import json
import logging
import os
import re
import shutil
import stat
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from cryptography.exceptions import InvalidTag

from wakeful.config.home import Home, write_private
from wakeful.delivery.routes import Routes
from wakeful.engine.clock import Clock
from wakeful.errors import WakefulError, msg
from wakeful.fleet.key import PROOF, Key
from wakeful.ledger.faults import LedgerFault
from wakeful.ledger.fleet.files import SharedFile
from wakeful.ledger.fleet.transaction import FleetReader, FleetTransaction
from wakeful.ledger.ledger import Ledger
from wakeful.ledger.transaction import Reader, Transaction

log = logging.getLogger(__name__)

SHARED = (
    *("secrets", "channels", "profiles", "records"),
    *("sandbox/approved", "sandbox/data", "sandbox/leases"),
)
LARGEST_FILE = 32 * 1024 * 1024
_DEEPEST = 16
_MOST_NAMED = 5
_LACKING = (0, None)
_UNSHARED = re.compile(r"\.draft-.*|\.git|__pycache__")

Stamp = list[int]
"""A file's mode, size, time and inode, one of which changes whenever it does."""


@dataclass
class Scan:
    stamps: dict[str, Stamp] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    """Why, by file or folder. What is in such a folder is not known to be gone."""
    tops: list[str] = field(default_factory=list)
    """Those of SHARED that exist."""


class HomeFiles:
    """Finds, writes and removes one home's shared files, setting aside any unknown version."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.aside: Path | None = None

    def scan(self) -> Scan:
        scan = Scan()
        for top in SHARED:
            self._look_at(top, scan, within=())
        scan.tops = [top for top in SHARED if (self.folder / top).is_dir()]
        return scan

    def write(self, path: str, content: bytes, *, executable: bool, known: Stamp | None) -> Stamp:
        """`known` is the stamp of a version that the fleet has had. Any other is set aside."""
        target = self.folder / path
        if target.is_dir() or (self._is_unknown(path, known) and target.read_bytes() != content):
            self.set_aside(target)
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_private(str(target), content)
        target.chmod(0o700 if executable else 0o600)
        return _stamp(target.stat())

    def remove(self, known: dict[str, Stamp | None], staying: Collection[str]) -> None:
        """Of a folder that is linked from elsewhere, only the link is ours to remove."""
        for path, stamp in known.items():
            if not (target := self.folder / path).is_file():
                continue
            links = [str(it) for it in _folders_of(path) if (self.folder / it).is_symlink()]
            if spent := [it for it in links if not any(_is_in(other, [it]) for other in staying)]:
                (self.folder / spent[-1]).unlink()
            elif links or self._is_unknown(path, stamp):
                self.set_aside(target)
            else:
                target.unlink()
            self._remove_empty(path)

    def set_aside(self, target: Path) -> None:
        if self.aside is None or not self.aside.exists():
            self.aside = Path(mkdtemp(dir=self.folder, prefix="replaced-"))
        kept = self.aside / target.relative_to(self.folder)
        kept.parent.mkdir(parents=True, exist_ok=True)
        while os.path.lexists(kept):
            kept = kept.with_name(f"{kept.name}~")
        shutil.move(target, kept)
        log.warning("%s differed from what the fleet has, and is now %s", target, kept)

    def _is_unknown(self, path: str, known: Stamp | None) -> bool:
        return (target := self.folder / path).is_file() and _stamp(target.stat()) != known

    def _remove_empty(self, path: str) -> None:
        """A profile or a skill is gone only once its folder is."""
        for folder in (self.folder / it for it in _folders_of(path)):
            with suppress(OSError):
                if not folder.is_symlink() and {*os.listdir(folder)} <= {"skills", "__pycache__"}:
                    shutil.rmtree(folder / "__pycache__", ignore_errors=True)
                    with suppress(FileNotFoundError):
                        (folder / "skills").rmdir()
                    folder.rmdir()

    def _look_at(self, path: str, scan: Scan, within: tuple[os.stat_result, ...]) -> None:
        whole = f"{self.folder}/{path}"
        try:
            if why := _why_unshareable(whole, found := os.stat(whole), within):
                scan.left_out[path] = why
            elif stat.S_ISDIR(found.st_mode):
                for name in os.listdir(whole):
                    if not _UNSHARED.fullmatch(name):
                        self._look_at(f"{path}/{name}", scan, (*within, found))
            else:
                scan.stamps[path] = _stamp(found)
        except OSError:
            if os.path.lexists(whole):  # Such as a link to a disk that is not mounted.
                scan.left_out[path] = "cannot be read"


def _is_in(path: str, folders: Collection[str]) -> bool:
    """Whether the path is in one of the folders, or is one of them."""
    return f"{path}/".startswith(tuple(f"{it}/" for it in folders))


def _is_shared(path: str) -> bool:
    return _is_in(path, SHARED) and ".." not in path.split("/")


def _folders_of(path: str) -> list[Path]:
    """Its parents, innermost first, without the top one in the home."""
    return list(Path(path).parents[:-2])


def _why_unshareable(
    path: str, found: os.stat_result, within: tuple[os.stat_result, ...]
) -> str | None:
    if stat.S_ISDIR(found.st_mode):
        endless = len(within) >= _DEEPEST or any(os.path.samestat(found, it) for it in within)
        return "is nested too deep" if endless else None
    if found.st_size > LARGEST_FILE:
        return f"is over {LARGEST_FILE >> 20} MiB"
    readable = stat.S_ISREG(found.st_mode) and os.access(path, os.R_OK)
    return None if readable and path.isprintable() else "cannot be read"


def _stamp(found: os.stat_result) -> Stamp:
    return [found.st_mode, found.st_size, found.st_mtime_ns, found.st_ino]


class Mirror:
    def __init__(self, key: Key, home: Home, ledger: Ledger, clock: Clock, routes: Routes) -> None:
        self._key, self._ledger, self._clock, self._routes = key, ledger, clock, routes
        self.files = HomeFiles(Path(home.folder))
        self._state_file = Path(home.path("fleet-files.json"))
        self._lock = asyncio.Lock()
        self._agreed: dict[str, tuple[int, Stamp | None]] = {}
        """For each file, its version and stamp when the home and the ledger last agreed."""
        with suppress(FileNotFoundError, ValueError):
            self._agreed = json.loads(self._state_file.read_bytes())
        self._left_out: dict[str, str] = {}
        self._fault: str | None = None
        self.version = 0
        self.changed_fleet = False
        """Whether this home was another fleet's until now."""

    @property
    def troubles(self) -> list[str]:
        troubles = [self._fault] if self._fault else []
        if (aside := self.files.aside) and aside.exists():
            troubles.append(
                msg(
                    "Some of its files differed from the fleet's, and were moved to {aside}.",
                    aside=aside,
                )
            )
        left_out = sorted(self._left_out.items())[:_MOST_NAMED]
        return troubles + [
            msg("{path!r} {why}, so the others do not get it.", path=path, why=why)
            for path, why in left_out
        ]

    @property
    def own_records(self) -> list[str]:
        return sorted(Path(it).stem for it in self._left_out if _is_in(it, ["records"]))

    async def sync(self) -> None:
        async with self._lock:
            try:
                while await self._exchange():
                    pass
            except LedgerFault:
                raise
            except (OSError, InvalidTag, WakefulError) as error:
                why = str(error) or "its key is not the fleet's"
                self._fault = msg(
                    "It cannot exchange files with the fleet, and may take no work: {why}", why=why
                )
                raise
            self._fault = None

    async def _exchange(self) -> bool:
        """One round. True if it sent something, and so has yet to see the latest version."""
        versions, deleted = await self._ledger.read(self._changes)
        if self.version == 0:
            self._forget_other_ledger(versions)
        stamps = self._fill_absences(await asyncio.to_thread(self.files.scan))
        theirs = {it for it in versions if _is_shared(it) and versions[it] != self._last(it)[0]}
        theirs |= {path for path, (version, _) in self._agreed.items() if version == 0}
        ours = {it for it in {*stamps, *self._agreed} if stamps.get(it) != self._last(it)[1]}
        ours -= theirs
        latest = max(versions.values(), default=self.version)
        try:
            if gone := theirs & deleted:  # First, since a file may take the name of their folder.
                known = {path: self._last(path)[1] for path in gone}
                await asyncio.to_thread(self.files.remove, known, stamps.keys() - gone)
                self._agreed |= {path: (versions[path], None) for path in gone}
            for path in sorted(theirs - deleted):
                await asyncio.to_thread(self._receive, await self._ledger.read(partial(_get, path)))
            if self._fault or any(_is_in(path, ["channels"]) for path in theirs | ours):
                # Before sending: a damaged one would keep every host from starting.
                await asyncio.to_thread(self._routes.channels.load)
            if ours:
                await self._send(ours, stamps, latest)
        finally:
            if theirs or ours or self.version == 0:
                await asyncio.to_thread(
                    write_private, str(self._state_file), json.dumps(self._agreed)
                )
        self.version = latest
        return bool(ours)

    def _changes(self, tx: Reader) -> tuple[dict[str, int], set[str]]:
        files = FleetReader(tx).files
        return files.versions_after(self.version), files.deleted_after(self.version)

    def _forget_other_ledger(self, versions: dict[str, int]) -> None:
        """Drop what was agreed with another fleet, or since this ledger's backup was taken."""
        if PROOF in self._agreed and self._agreed[PROOF][0] != versions[PROOF]:
            self._agreed, self.changed_fleet = {}, True
        self._agreed = {
            path: it for path, it in self._agreed.items() if it[0] <= versions.get(path, -1)
        }
        self._agreed[PROOF] = versions[PROOF], None

    def _fill_absences(self, scan: Scan) -> dict[str, Stamp]:
        """The scan's stamps, in which only a file that somebody meant to delete is missing."""
        self._left_out = scan.left_out
        for path, (_, stamp) in self._agreed.items():
            if stamp and path not in scan.stamps:
                if _is_in(path, scan.left_out):
                    scan.stamps[path] = stamp
                # A home that was wiped, or is not mounted, must not empty all the others.
                elif self.version == 0 or not _is_in(path, scan.tops):
                    self._agreed[path] = _LACKING
        return scan.stamps

    def _last(self, path: str) -> tuple[int, Stamp | None]:
        return self._agreed.get(path, _LACKING)

    async def _send(self, paths: Collection[str], stamps: dict[str, Stamp], seen: int) -> None:
        """As many as fit go in one write, so that nobody sees half of a change."""

        def seal() -> dict[str, bytes | None]:
            sealed: dict[str, bytes | None] = {it: None for it in paths if it not in stamps}
            room = LARGEST_FILE
            for path in sorted(stamps.keys() & paths):
                with suppress(FileNotFoundError):  # The next scan shows it as deleted.
                    content = (self.files.folder / path).read_bytes()
                    sealed[path], room = self._key.seal(path, content), room - len(content)
                if room <= 0:
                    break
            return sealed

        def put(tx: Transaction) -> dict[str, int]:
            files, now = FleetTransaction(tx).files, self._clock.now()
            overtaken = files.versions_after(seen)
            return {
                path: files.put(path, it, now, bool(it and stamps[path][0] & stat.S_IXUSR))
                for path, it in sealed.items()
                if path not in overtaken
            }

        sealed = await asyncio.to_thread(seal)
        for path, version in (await self._ledger.write(put)).items():
            self._agreed[path] = version, stamps.get(path)

    def _receive(self, file: SharedFile) -> None:
        if file.sealed is not None:  # Or it has just been deleted, which the next exchange sees.
            content, known = self._key.open(file.path, file.sealed), self._last(file.path)[1]
            stamp = self.files.write(file.path, content, executable=file.executable, known=known)
            self._agreed[file.path] = file.version, stamp


def _get(path: str, tx: Reader) -> SharedFile:
    file = FleetReader(tx).files.get(path)
    assert file is not None
    return file
