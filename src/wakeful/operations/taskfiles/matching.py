"""Collecting the files of one apply, and matching each to its task.

A file matches the task of its name, or else the one that had its text or its path before.
"""

import os
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from wakeful.domain.ids import digest
from wakeful.domain.task import TaskStatus
from wakeful.domain.types import new_id
from wakeful.errors import WakefulError, msg
from wakeful.ledger.tables.task_batches import Provenance
from wakeful.ledger.transaction import Reader
from wakeful.taskfiles import finding

if TYPE_CHECKING:
    from wakeful.taskfiles.reading import TaskFile

_LARGEST_IN_ALL = 256 * 1024 * 1024
_FAULTS_SHOWN = 20
_GONE = (None, TaskStatus.ARCHIVED)


@dataclass
class FileSet:
    """The files of one apply, which may come in several requests."""

    root: str
    """The applied file or folder."""
    is_local: bool
    known: dict[str, list[Provenance]]
    """By path, the tasks from earlier applies. An overwritten file may have made several."""
    settled: list[Provenance] = field(default_factory=list)
    """Neither the file nor its task has changed since, so the file is not even parsed."""
    files: list["TaskFile"] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    faults: list[WakefulError] = field(default_factory=list)
    digests: dict[str, str] = field(default_factory=dict)
    size: int = 0

    def add(self, texts: dict[str, str]) -> None:
        self.size += sum(map(len, texts.values()))
        if len(self.digests) + len(texts) > finding.MOST_FILES or self.size > _LARGEST_IN_ALL:
            raise finding.too_many(self.root)
        for path, text in texts.items():
            if "\0" in path or path in self.digests or not finding.covers(self.root, path):
                raise WakefulError(
                    "path_invalid",
                    "{path!r} is sent twice, or is not a task file of {place}.",
                    path=path[:200],
                    place=self.root,
                )
            self.digests[path] = digest(text)
            if settled := self._settled(path):
                self.settled.append(settled)
            else:
                self._parse(path, text)

    def _settled(self, path: str) -> Provenance | None:
        for known in self.known.get(path, ()):
            if (known.memo["text"], known.memo["spec"]) == (self.digests[path], known.spec_digest):
                return known
        return None

    def _parse(self, path: str, text: str) -> None:
        from wakeful.taskfiles.reading import read_task_file

        try:
            file = read_task_file(text, path, finding.read_file if self.is_local else None)
        except WakefulError as error:
            # A file that was a task is damaged. Ignoring it would prune its task.
            was_task = any(it.status and "pruned" not in it.memo for it in self.known.get(path, ()))
            if error.code == "not_a_task_file" and path != self.root and not was_task:
                self.ignored.append(path)
            else:
                self.faults.append(WakefulError(error.code, error.message))
        else:
            self.files.append(file)


def refuse_if_any(faults: list[WakefulError]) -> None:
    if faults:
        lines = sorted(it.message for it in faults)
        if len(lines) > _FAULTS_SHOWN:
            lines[_FAULTS_SHOWN:] = [msg("And {count:,} more.", count=len(lines) - _FAULTS_SHOWN)]
        raise WakefulError(
            faults[0].code, "Nothing was applied.\n{faults}", faults="\n".join(lines)
        )


@dataclass
class Match:
    file: "TaskFile"
    task_id: str = field(default_factory=lambda: new_id("task"))
    known: Provenance | None = None
    """The file that the task last came from."""
    is_foreign: bool = False
    """Whether the task is from elsewhere, and has only its name in common with the file."""

    @property
    def name(self) -> str:
        return self.file.choices.name


def match_files(tx: Reader, found: FileSet) -> tuple[list[Match], list[Provenance]]:
    """Gives the matches, and the tasks from earlier applies that no file matches."""
    refuse_if_any([*found.faults, *_duplicates(found)])
    matches = [Match(file) for file in found.files]
    left = {it.task_id: it for of_path in found.known.values() for it in of_path}
    for settled in found.settled:
        del left[settled.task_id]

    def pair(ours: Callable[[Match], str], theirs: Callable[[Provenance], str | None]) -> None:
        free = {theirs(it): it for it in left.values() if it.status is not None}
        for match in (it for it in matches if it.known is None):
            if known := free.pop(ours(match), None):
                match.known, match.task_id = left.pop(known.task_id), known.task_id

    pair(lambda it: it.name, lambda it: it.key)
    pair(lambda it: found.digests[it.file.path], lambda it: it.memo["text"])
    pair(lambda it: it.file.path, lambda it: None if "pruned" in it.memo else it.source)
    refuse_if_any(list(_match_by_name(tx, found, matches)))
    for match in matches:
        left.pop(match.task_id, None)
    return matches, list(left.values())


def left_behind(tx: Reader, found: FileSet, matches: list[Match]) -> list[str]:
    """Warn of tasks whose files did not move with their folder, which nobody applies any more."""
    root, earlier = found.root, set()
    for match in matches:
        if match.known and not finding.covers(root, source := match.known.source):
            folder = source.removesuffix(match.file.path.removeprefix(root))
            if folder not in ("", source):
                earlier.add(folder)
    ours = {it.task_id for it in matches}
    warnings: list[str] = []
    for folder in sorted(it for it in earlier if found.is_local and not os.path.lexists(it)):
        standing = (it for it in tx.provenance.below(folder) if it.status not in _GONE)
        if names := sorted(it.key for it in standing if it.task_id not in ours):
            warnings.append(
                msg(
                    "{folder} is gone, and {count:,} of its tasks did not move here: {names}. They "
                    "stay as they are, until `wakeful apply {quoted} --prune --allow-empty` "
                    "archives them.",
                    folder=folder,
                    count=len(names),
                    names=", ".join(names[:5]),
                    quoted=shlex.quote(folder),
                )
            )
    return warnings


def name_taken(match: Match, by: str, fix: str) -> WakefulError:
    message = msg(
        "The name {name!r} is taken by {by}. Give this file another name, or {fix}.",
        name=match.name,
        by=by,
        fix=fix,
    )
    return match.file.located(WakefulError("name_taken", message, field="name"))


def _duplicates(found: FileSet) -> Iterator[WakefulError]:
    paths = {it.key: it.source for it in found.settled}
    for file in found.files:
        if (first := paths.setdefault(file.choices.name, file.path)) != file.path:
            message = msg(
                "{first} has the name {name!r} too. Rename one of them.",
                first=first,
                name=file.choices.name,
            )
            yield file.located(WakefulError("name_duplicate", message, field="name"))


def _match_by_name(tx: Reader, found: FileSet, matches: list[Match]) -> Iterator[WakefulError]:
    """Match new files to tasks from elsewhere that have their names. Yields the conflicts."""
    ours = {it.task_id for it in matches} | {it.task_id for it in found.settled}
    renamed = [it for it in matches if it.known is None or it.known.key != it.name]
    holders = tx.task_batches.ids_named(it.name for it in renamed)
    others = {name: [it for it in ids if it not in ours] for name, ids in holders.items()}
    sources = tx.provenance.of_tasks(it for ids in others.values() for it in ids)
    files = {it.task_id: it for it in sources if it.source.startswith("/")}
    for match in renamed:
        if not (ids := others.get(match.name)):
            continue
        if match.known or len(ids) > 1:
            yield name_taken(match, ", ".join(ids[:5]), msg("rename or delete the other"))
            continue
        match.task_id, match.known = ids[0], files.get(ids[0])
        match.is_foreign = not (match.known and _has_moved(found, match.known, match.file))


def _has_moved(found: FileSet, known: Provenance, file: "TaskFile") -> bool:
    is_gone = found.is_local and not os.path.lexists(known.source)
    return is_gone and known.memo["text"] == found.digests[file.path]
