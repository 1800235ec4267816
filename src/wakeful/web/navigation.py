"""The sidebar. An entry shows only if its page exists, and the visitor may use it."""

from typing import NamedTuple

from wakeful.web.page import PAGES
from wakeful.web.visit import Visit, _


class Entry(NamedTuple):
    path: str
    label: str
    icon: str
    also: tuple[str, ...] = ()
    """The other paths that belong under it."""

    def covers(self, path: str) -> bool:
        return f"/{path.split('/')[1]}" in (self.path, *self.also)


def offered(visit: Visit, path: str) -> bool:
    return any(
        (it.path, it.method) == (path, "GET") and (it.needs is None or visit.may(it.needs))
        for it in PAGES
    )


def sections(visit: Visit) -> dict[str, list[Entry]]:
    everything = {
        "": [
            Entry("/", _("Home"), "house"),
            Entry("/tasks", _("Tasks"), "list-checks", ("/runs",)),
            Entry("/outbox", _("Outbox"), "send"),
            Entry("/calendar", _("Calendar"), "calendar"),
        ],
        _("Library"): [
            Entry("/agents", _("Agents"), "bot", ("/sessions",)),
            Entry("/goals", _("Goals"), "target"),
            Entry("/records", _("Records"), "mic"),
            Entry("/things", _("Things"), "shapes"),
            Entry("/memory", _("Memory"), "brain"),
            Entry("/skills", _("Skills"), "book-open"),
        ],
        _("System"): [
            Entry("/usage", _("Usage"), "chart-column"),
            Entry("/hosts", _("Hosts"), "server"),
            Entry("/settings", _("Settings"), "settings"),
        ],
    }
    shown = {
        title: [entry for entry in entries if offered(visit, entry.path)]
        for title, entries in everything.items()
    }
    return {title: entries for title, entries in shown.items() if entries}
