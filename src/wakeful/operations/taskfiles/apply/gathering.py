"""The files of one apply, which may come in several requests."""

from dataclasses import dataclass, field

from wakeful.domain.ids import digest
from wakeful.errors import WakefulError
from wakeful.ledger.tables.sources import Provenance
from wakeful.taskfiles import finding
from wakeful.taskfiles.reading import TaskFile, read_task_file

_LARGEST_IN_ALL = 256 * 1024 * 1024
_FAULTS_SHOWN = 20


@dataclass
class Gathered:
    place: str
    actor: str
    is_local: bool
    known: dict[str, list[Provenance]]
    """What the place gave before, by path. A file that was overwritten has given several."""
    settled: list[Provenance] = field(default_factory=list)
    """Neither the file nor its task has changed since, so the file is not even parsed."""
    files: list[TaskFile] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    faults: list[WakefulError] = field(default_factory=list)
    digests: dict[str, str] = field(default_factory=dict)
    size: int = 0

    def add(self, texts: dict[str, str]) -> None:
        self.size += sum(map(len, texts.values()))
        if len(self.digests) + len(texts) > finding.MOST_FILES or self.size > _LARGEST_IN_ALL:
            raise finding.too_many(self.place)
        for path, text in texts.items():
            if "\0" in path or path in self.digests or not finding.covers(self.place, path):
                raise WakefulError(
                    "path_invalid",
                    "{path!r} is sent twice, or is not a task file of {place}.",
                    path=path[:200],
                    place=self.place,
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
        try:
            file = read_task_file(text, path, finding.read_file if self.is_local else None)
        except WakefulError as error:
            # One that was a task has been damaged, and must not be pruned as if it were gone.
            was_task = any(it.status and "pruned" not in it.memo for it in self.known.get(path, ()))
            if error.code == "not_a_task_file" and path != self.place and not was_task:
                self.ignored.append(path)
            else:
                self.faults.append(WakefulError(error.code, error.message))
        else:
            self.files.append(file)


def refuse_if_any(faults: list[WakefulError]) -> None:
    if faults:
        lines = sorted(it.message for it in faults)
        if len(lines) > _FAULTS_SHOWN:
            lines[_FAULTS_SHOWN:] = [f"And {len(lines) - _FAULTS_SHOWN:,} more."]
        raise WakefulError(faults[0].code, "\n".join(["Nothing was applied.", *lines]))
