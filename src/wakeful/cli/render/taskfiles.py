"""The difference that `apply` makes, exported tasks, and templates."""

import os
import sys
from collections import Counter
from collections.abc import Iterator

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
    """A task file, with what there is to know of the template as its first comments."""
    template = data["template"]
    notes = [template["summary"], template["example"]]
    for it in template["parameters"]:
        default = f" Default: {it['default']}" if it["default"] else " Required." * it["required"]
        notes.append(f"  {it['name']}: {it['help']}{default}")
    return _file(data["text"].replace("\n", "".join(f"\n# {it}" for it in notes) + "\n", 1))


RENDERERS: Renderers = {
    "apply": _applied,
    "task export": _exported,
    "template list": _templates,
    "template show": _template,
}
