"""Keeping secrets, channels, profiles, recordings and approvals the same in every home.

They stay files, which runs read and people edit. The ledger holds a sealed copy of each. Where a
home and the ledger have both changed, the ledger's wins and the home's is set aside.
"""

import asyncio
import json
import stat
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

from cryptography.exceptions import InvalidTag

from wakeful.config.home import write_private
from wakeful.engine.parts import Parts
from wakeful.errors import WakefulError
from wakeful.fleet.home_files import LARGEST_FILE, HomeFiles, Scan, Stamp, is_in, is_shared
from wakeful.fleet.key import PROOF, Key
from wakeful.ledger.faults import LedgerFault
from wakeful.ledger.fleet.files import SharedFile
from wakeful.ledger.fleet.transaction import FleetTransaction
from wakeful.ledger.transaction import Reader

_MOST_NAMED = 5
_LACKING = (0, None)


class Mirror:
    def __init__(self, parts: Parts, key: Key) -> None:
        self._parts = parts
        self._key = key
        self.files = HomeFiles(Path(parts.home.folder))
        self._notes = Path(parts.home.path("fleet-files.json"))
        self._turn = asyncio.Lock()
        self._agreed: dict[str, tuple[int, Stamp | None]] = {}
        """For each file, its version and stamp when the home and the ledger last agreed."""
        with suppress(FileNotFoundError, ValueError):
            self._agreed = json.loads(self._notes.read_bytes())
        self._left_out: dict[str, str] = {}
        self._fault: str | None = None
        self.version = 0
        self.changed_fleet = False
        """Whether this home was another fleet's until now."""

    @property
    def troubles(self) -> list[str]:
        said = [self._fault] if self._fault else []
        if (aside := self.files.aside) and aside.exists():
            said.append(f"Some of its files differed from the fleet's, and were moved to {aside}.")
        left_out = sorted(self._left_out.items())[:_MOST_NAMED]
        return said + [f"{path!r} {why}, so the others do not get it." for path, why in left_out]

    @property
    def own_records(self) -> list[str]:
        return sorted(Path(it).stem for it in self._left_out if is_in(it, ["records"]))

    async def sync(self) -> None:
        async with self._turn:
            try:
                while await self._exchange():
                    pass
            except LedgerFault:
                raise
            except (OSError, InvalidTag, WakefulError) as error:
                why = str(error) or "its key is not the fleet's"
                self._fault = (
                    f"It cannot exchange files with the fleet, and may take no work: {why}"
                )
                raise
            self._fault = None

    async def _exchange(self) -> bool:
        """True if it had something to send, and so has yet to see the latest version."""
        versions, deleted = await self._parts.ledger.read(self._news)
        if self.version == 0:
            self._forget_other_ledger(versions)
        stamps = self._explain_absences(await asyncio.to_thread(self.files.scan))
        theirs = {it for it in versions if is_shared(it) and versions[it] != self._last(it)[0]}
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
                await asyncio.to_thread(
                    self._receive, await self._parts.ledger.read(partial(_get, path))
                )
            if self._fault or any(is_in(path, ["channels"]) for path in theirs | ours):
                # Before sending: a damaged one would keep every host from starting.
                await asyncio.to_thread(self._parts.routes.channels.load)
            if ours:
                await self._send(ours, stamps, latest)
        finally:
            if theirs or ours or self.version == 0:
                await asyncio.to_thread(write_private, str(self._notes), json.dumps(self._agreed))
        self.version = latest
        return bool(ours)

    def _news(self, tx: Reader) -> tuple[dict[str, int], set[str]]:
        files = FleetTransaction(tx).files
        return files.versions_after(self.version), files.deleted_after(self.version)

    def _forget_other_ledger(self, versions: dict[str, int]) -> None:
        """What was agreed with another fleet, or since the ledger's backup, is not in this one."""
        if PROOF in self._agreed and self._agreed[PROOF][0] != versions[PROOF]:
            self._agreed, self.changed_fleet = {}, True
        self._agreed = {
            path: it for path, it in self._agreed.items() if it[0] <= versions.get(path, -1)
        }
        self._agreed[PROOF] = versions[PROOF], None

    def _explain_absences(self, scan: Scan) -> dict[str, Stamp]:
        """The stamps, in which only a file that somebody meant to delete is missing."""
        self._left_out = scan.left_out
        for path, (_, stamp) in self._agreed.items():
            if stamp and path not in scan.stamps:
                if is_in(path, scan.left_out):
                    scan.stamps[path] = stamp
                # A home that was wiped, or is not mounted, must not empty all the others.
                elif self.version == 0 or not is_in(path, scan.tops):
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

        def put(tx: Reader) -> dict[str, int]:
            files, now = FleetTransaction(tx).files, self._parts.clock.now()
            overtaken = files.versions_after(seen)
            return {
                path: files.put(path, it, now, bool(it and stamps[path][0] & stat.S_IXUSR))
                for path, it in sealed.items()
                if path not in overtaken
            }

        sealed = await asyncio.to_thread(seal)
        for path, version in (await self._parts.ledger.write(put)).items():
            self._agreed[path] = version, stamps.get(path)

    def _receive(self, file: SharedFile) -> None:
        if file.sealed is not None:  # Or it has just been deleted, which the next exchange sees.
            content, known = self._key.open(file.path, file.sealed), self._last(file.path)[1]
            stamp = self.files.write(file.path, content, executable=file.executable, known=known)
            self._agreed[file.path] = file.version, stamp


def _get(path: str, tx: Reader) -> SharedFile:
    file = FleetTransaction(tx).files.get(path)
    assert file is not None
    return file
