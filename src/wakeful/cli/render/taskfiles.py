"""Renders what `apply` and `import` did, exported tasks and templates."""

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from wakeful.cli.terminal import Data, Renderers, paint, plain, table, warnings

_MARKS = {
    "create": ("+", "32"),
    "update": ("~", "33"),
    "prune": ("-", "31"),
    "orphan": ("?", "33"),
    "unchanged": ("=", "2"),
}
_COUNTED = {
    "create": ("created", "to create"),
    "update": ("updated", "to update"),
    "prune": ("pruned", "to prune"),
    "orphan": ("with no file", "with no file"),
    "unchanged": ("unchanged", "unchanged"),
}
_MOST_SHOWN = 50

_MOST_ROWS, _MOST_NAMES = 100, 4


def _applied(data: Data) -> str:
    lines: list[str] = []
    shown = Counter[str]()
    for item in data["items"]:
        if item["action"] != "unchanged" or item["notes"]:
            shown[item["action"]] += 1
            if data["dryRun"] or shown[item["action"]] <= _MOST_SHOWN:
                lines += _item(item, data["path"])
    if not data["dryRun"] and (more := sum(max(0, n - _MOST_SHOWN) for n in shown.values())):
        lines.append(f"And {more:,} more.")
    if ignored := [_relative(path, data["path"]) for path in data["ignored"]]:
        listed = ", ".join(ignored[:5]) + (f" and {len(ignored) - 5:,} more" * (len(ignored) > 5))
        lines.append(f"Passed over, having no front matter: {listed}")
    counts = [
        f"{count:,} {words[data['dryRun']]}"
        for action, words in _COUNTED.items()
        if (count := data["counts"][action])
    ]
    ending = " Nothing was changed." * (not data["changed"])
    return "\n".join([*lines, f"{', '.join(counts) or 'No tasks'}.{ending}"])


def _item(item: Data, place: str) -> Iterator[str]:
    about = ", ".join(filter(None, [item["id"], _relative(item["file"], place)]))
    yield f"{paint(*_MARKS[item['action']])} {paint(plain(item['name']), '1')} ({about})"
    lines = [plain(item["schedule"])] if item["action"] == "create" else []
    if item["action"] == "create" and item["status"] == "todo":
        lines.append("It is not enabled.")
    lines += [line for change in item["changes"] for line in _change(change)]
    yield from (f"    {line}" for line in (*lines, *item["notes"], *warnings(item)))


def _change(change: Data) -> Iterator[str]:
    field = change["field"]
    before, after = (it and _visible(it) for it in (change["before"], change["after"]))
    if "\n" not in f"{before}{after}":
        old = "" if before is None else f"{before} -> "
        yield f"{field}: {old}{'(not set)' if after is None else after}"
        return
    from difflib import unified_diff

    yield f"{field}:"
    sides = [it.split("\n") if it else [] for it in (before, after)]
    for line in list(unified_diff(sides[0], sides[1], lineterm="", n=1))[2:]:
        yield "  " + paint(line, {"+": "32", "-": "31"}.get(line[0], "2"))


def _visible(text: str) -> str:
    """Whoever approves a difference must see all of it, control characters too."""
    return "".join(it if it.isprintable() or it in "\n\t" else ascii(it)[1:-1] for it in text)


def _relative(path: str, place: str) -> str:
    return plain(os.path.basename(path) if path == place else os.path.relpath(path, place))


def _exported(data: Data) -> str:
    if "folder" in data:
        return f"Wrote {len(data['items']):,} task file(s) to {data['folder']}."
    return _file(data["items"][0]["text"])


def _file(text: str) -> str:
    return (plain(text) if sys.stdout.isatty() else text).removesuffix("\n")


def _templates(data: Data) -> str:
    rows = (
        (it["name"], it["summary"], ", ".join(p["name"] for p in it["parameters"] if p["required"]))
        for it in data["items"]
    )
    return table(("NAME", "WHAT IT DOES", "NEEDS"), rows) + "\nSee `wakeful template show NAME`."


def _template(data: Data) -> str:
    """The template as a task file, with its summary and parameters as leading comments."""
    template = data["template"]
    notes = [template["summary"], template["example"]]
    for it in template["parameters"]:
        default = f" Default: {it['default']}" if it["default"] else " Required." * it["required"]
        notes.append(f"  {it['name']}: {it['help']}{default}")
    return _file(data["text"].replace("\n", "".join(f"\n# {it}" for it in notes) + "\n", 1))


def _imported(data: Data) -> str:
    tasks, skipped, dry = data["items"], data["skipped"], data["dryRun"]
    warned = ((it, text) for it in tasks for text in it["warnings"] if text not in it["losses"])
    parts = [
        _imported_table(tasks, dry=dry),
        _grouped("Lost on the way", ((it, loss) for it in tasks for loss in it["losses"])),
        _grouped("To do, or to know", warned),
        _grouped("Skipped", ((it, it["reason"]) for it in skipped)),
        _import_summary(tasks, len(skipped), dry=dry),
    ]
    return "\n\n".join(filter(None, parts))


def _imported_table(tasks: list[Data], *, dry: bool) -> str:
    rows = (
        ("-" if dry else it["id"], it["name"], it["status"], it["schedule"])
        for it in tasks[:_MOST_ROWS]
    )
    more = f"\nand {len(tasks) - _MOST_ROWS:,} more; --json has all." * (len(tasks) > _MOST_ROWS)
    return table(("ID", "NAME", "STATUS", "SCHEDULE"), rows) + more if tasks else ""


def _grouped(heading: str, remarks: Iterable[tuple[Data, str]]) -> str:
    """List each remark once, under the names of the jobs that it is about."""
    about = defaultdict(list)
    for job, text in remarks:
        about[text].append(f"{job['name']} ({job['where']})".replace(f"{job['where']} (", "(", 1))
    said = defaultdict(list)
    for text, names in about.items():
        more = f" and {len(names) - _MOST_NAMES:,} more" * (len(names) > _MOST_NAMES)
        said[", ".join(names[:_MOST_NAMES]) + more].append(text)
    lines = [plain("\n    ".join([f"  {names}", *texts])) for names, texts in said.items()]
    return "\n".join([paint(heading, "1"), *lines]) if lines else ""


def _import_summary(tasks: list[Data], skipped: int, *, dry: bool) -> str:
    enabled = sum(it["status"] == "running" for it in tasks)
    partial = sum(bool(it["losses"]) for it in tasks)
    counts = f"{len(tasks):,} imported ({enabled:,} enabled), {skipped:,} skipped."
    lines = [f"A dry run, so nothing was stored: {counts}" if dry else counts]
    if not dry and any(it["status"] == "todo" and not it["losses"] for it in tasks):
        lines.append("Next: settle any warnings, stop the old scheduler, and repeat with --enable.")
    if not dry and partial:
        lines.append(f"{partial:,} lost something. Mend each, then `wakeful task run ID`.")
    return "\n".join(lines)


RENDERERS: Renderers = {
    "apply": _applied,
    "task export": _exported,
    "template list": _templates,
    "template show": _template,
    "import": _imported,
}
