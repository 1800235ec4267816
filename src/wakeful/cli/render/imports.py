"""What an import made, and what it left."""

from collections import defaultdict
from collections.abc import Iterable

from wakeful.cli.terminal import Data, Renderers, paint, plain, table

_MOST_ROWS, _MOST_NAMES = 100, 4


def _imported(data: Data) -> str:
    tasks, skipped, dry = data["items"], data["skipped"], data["dryRun"]
    warned = ((it, text) for it in tasks for text in it["warnings"] if text not in it["losses"])
    parts = [
        _table(tasks, dry=dry),
        _grouped("Lost on the way", ((it, loss) for it in tasks for loss in it["losses"])),
        _grouped("To do, or to know", warned),
        _grouped("Skipped", ((it, it["reason"]) for it in skipped)),
        _summary(tasks, len(skipped), dry=dry),
    ]
    return "\n\n".join(filter(None, parts))


def _table(tasks: list[Data], *, dry: bool) -> str:
    rows = (
        ("-" if dry else it["id"], it["name"], it["status"], it["schedule"])
        for it in tasks[:_MOST_ROWS]
    )
    more = f"\nand {len(tasks) - _MOST_ROWS:,} more; --json has all." * (len(tasks) > _MOST_ROWS)
    return table(("ID", "NAME", "STATUS", "SCHEDULE"), rows) + more if tasks else ""


def _grouped(heading: str, remarks: Iterable[tuple[Data, str]]) -> str:
    """Each sentence once, under the jobs that it is about."""
    about = defaultdict(list)
    for job, text in remarks:
        about[text].append(f"{job['name']} ({job['where']})".replace(f"{job['where']} (", "(", 1))
    said = defaultdict(list)
    for text, names in about.items():
        more = f" and {len(names) - _MOST_NAMES:,} more" * (len(names) > _MOST_NAMES)
        said[", ".join(names[:_MOST_NAMES]) + more].append(text)
    lines = [plain("\n    ".join([f"  {names}", *texts])) for names, texts in said.items()]
    return "\n".join([paint(heading, "1"), *lines]) if lines else ""


def _summary(tasks: list[Data], skipped: int, *, dry: bool) -> str:
    enabled = sum(it["status"] == "running" for it in tasks)
    partial = sum(bool(it["losses"]) for it in tasks)
    counts = f"{len(tasks):,} imported ({enabled:,} enabled), {skipped:,} skipped."
    lines = [f"A dry run, so nothing was stored: {counts}" if dry else counts]
    if not dry and any(it["status"] == "todo" and not it["losses"] for it in tasks):
        lines.append("Next: settle any warnings, stop the old scheduler, and repeat with --enable.")
    if not dry and partial:
        lines.append(f"{partial:,} lost something. Mend each, then `wakeful task run ID`.")
    return "\n".join(lines)


RENDERERS: Renderers = {"import": _imported}
