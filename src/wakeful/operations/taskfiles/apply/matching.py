"""Which task each file is: the one of its name, or else the one that it was before a renaming."""

import os
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from wakeful.domain.task import TaskStatus
from wakeful.domain.types import new_id
from wakeful.errors import WakefulError, msg
from wakeful.ledger.tables.sources import Provenance
from wakeful.ledger.transaction import Reader
from wakeful.operations.taskfiles.apply.gathering import Gathered, refuse_if_any
from wakeful.taskfiles.finding import covers
from wakeful.taskfiles.reading import TaskFile

_GONE = (None, TaskStatus.ARCHIVED)


@dataclass
class Match:
    file: TaskFile
    task_id: str = field(default_factory=lambda: new_id("task"))
    known: Provenance | None = None
    """The file that the task last came from."""
    is_foreign: bool = False
    """Whether the task is from elsewhere, and has only its name in common with the file."""

    @property
    def name(self) -> str:
        return self.file.choices.name


def match_files(tx: Reader, gathered: Gathered) -> tuple[list[Match], list[Provenance]]:
    """Also gives what the place gave before and gives no more."""
    refuse_if_any([*gathered.faults, *_duplicates(gathered)])
    matches = [Match(file) for file in gathered.files]
    left = {it.task_id: it for of_path in gathered.known.values() for it in of_path}
    for settled in gathered.settled:
        del left[settled.task_id]

    def pair(ours: Callable[[Match], str], theirs: Callable[[Provenance], str | None]) -> None:
        free = {theirs(it): it for it in left.values() if it.status is not None}
        for match in (it for it in matches if it.known is None):
            if known := free.pop(ours(match), None):
                match.known, match.task_id = left.pop(known.task_id), known.task_id

    pair(lambda it: it.name, lambda it: it.key)
    pair(lambda it: gathered.digests[it.file.path], lambda it: it.memo["text"])
    pair(lambda it: it.file.path, lambda it: None if "pruned" in it.memo else it.source)
    refuse_if_any(list(_find_namesakes(tx, gathered, matches)))
    for match in matches:
        left.pop(match.task_id, None)
    return matches, list(left.values())


def left_behind(tx: Reader, gathered: Gathered, matches: list[Match]) -> list[str]:
    """Warnings of the tasks whose files were lost when a folder moved. No apply would say so."""
    place, earlier = gathered.place, set()
    for match in matches:
        if match.known and not covers(place, source := match.known.source):
            folder = source.removesuffix(match.file.path.removeprefix(place))
            if folder not in ("", source):
                earlier.add(folder)
    ours = {it.task_id for it in matches}
    warnings = []
    for folder in sorted(it for it in earlier if gathered.is_local and not os.path.lexists(it)):
        standing = (it for it in tx.sources.below(folder) if it.status not in _GONE)
        if names := sorted(it.key for it in standing if it.task_id not in ours):
            warnings.append(
                f"{folder} is gone, and {len(names):,} of its tasks did not move here: "
                f"{', '.join(names[:5])}. They stay as they are, until "
                f"`wakeful apply {shlex.quote(folder)} --prune --allow-empty` archives them."
            )
    return warnings


def name_taken(match: Match, by: str, fix: str) -> WakefulError:
    message = msg(
        "The name {name!r} is taken by {by}. Give this file another name, or {fix}.",
        name=match.name,
        by=by,
        fix=fix,
    )
    return match.file.located(WakefulError("name_taken", message))


def _duplicates(gathered: Gathered) -> Iterator[WakefulError]:
    paths = {it.key: it.source for it in gathered.settled}
    for file in gathered.files:
        if (first := paths.setdefault(file.choices.name, file.path)) != file.path:
            message = msg(
                "{first} has the name {name!r} too. Rename one of them.",
                first=first,
                name=file.choices.name,
            )
            yield file.located(WakefulError("name_duplicate", message))


def _find_namesakes(tx: Reader, gathered: Gathered, matches: list[Match]) -> Iterator[WakefulError]:
    ours = {it.task_id for it in matches} | {it.task_id for it in gathered.settled}
    renamed = [it for it in matches if it.known is None or it.known.key != it.name]
    holders = tx.task_batches.ids_named(it.name for it in renamed)
    others = {name: [it for it in ids if it not in ours] for name, ids in holders.items()}
    sources = tx.sources.of_tasks(it for ids in others.values() for it in ids)
    files = {it.task_id: it for it in sources if it.source.startswith("/")}
    for match in renamed:
        if not (ids := others.get(match.name)):
            continue
        if match.known or len(ids) > 1:
            yield name_taken(match, ", ".join(ids[:5]), "rename or delete the other")
            continue
        match.task_id, match.known = ids[0], files.get(ids[0])
        match.is_foreign = not (match.known and _has_moved(gathered, match.known, match.file))


def _has_moved(gathered: Gathered, known: Provenance, file: TaskFile) -> bool:
    is_gone = gathered.is_local and not os.path.lexists(known.source)
    return is_gone and known.memo["text"] == gathered.digests[file.path]
