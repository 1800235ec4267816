"""What a run changed, what an undo did, and the files that wait for approval."""

from wakeful.cli.terminal import Data, Renderers, paint, plain

_COLOURS = {"+": "32", "-": "31", "@": "36"}
_MOST_NAMED = 20


def _diff(data: Data) -> str:
    parts = [_item(item) for item in data["items"]]
    if not parts:
        parts.append("No changes on this page." if data["total"] else "No changes.")
    if data["notKept"]:
        parts.append(_listed("No copy was kept of:", _notes(data["notKept"])))
    if data["left"]:
        parts.append(_listed("The last undo or redo left alone:", _notes(data["left"])))
    if data["undone"]:
        parts.append(f"This has been undone. `wakeful run redo {data['runId']}` brings it back.")
    return "\n\n".join(parts)


def _item(item: Data) -> str:
    lines = plain(item["diff"]).splitlines()
    painted = (paint(it, _COLOURS[it[0]]) if it[:1] in _COLOURS else it for it in lines)
    return "\n".join([paint(f"{item['change']} {plain(item['path'])}", "1"), *painted])


def _restored(data: Data) -> str:
    done, other = ("Undid", "redo") if data["undone"] else ("Redid", "undo")
    parts = []
    if count := data["restoredCount"]:
        parts.append(_listed(f"{done} {count:,} change(s):", data["restored"], count))
    else:
        parts.append(f"There was nothing {'more ' * (not data['leftCount'])}to put back.")
    if count := data["leftCount"]:
        parts.append(_listed(f"Left {count:,} alone:", _notes(data["left"]), count))
    return "\n".join([*parts, f"To take this back: wakeful run {other} {data['runId']}"])


def _approvals(data: Data) -> str:
    held = [f"{it['path']} (by {it['runId']})" for it in data["held"]]
    parts = [_listed("These wait for approval:", held, most=len(held))] if held else []
    if marks := data["data"]:
        parts.append(_listed("These are marked as data:", marks, most=len(marks)))
    return "\n".join(parts) or "No file waits for approval, and none is marked as data."


def _notes(notes: list[Data]) -> list[str]:
    return [f"{it['path']}: {it['message']}" for it in notes]


def _listed(title: str, lines: list[str], count: int = 0, most: int = _MOST_NAMED) -> str:
    more = max(count, len(lines)) - most
    shown = [*map(plain, lines[:most]), *([f"and {more:,} more"] if more > 0 else [])]
    return "\n  ".join([title, *shown])


RENDERERS: Renderers = {
    "run diff": _diff,
    "run undo": _restored,
    "run redo": _restored,
    "task approvals": _approvals,
}
