"""Runtimes."""

from wakeful.cli.terminal import Data, Renderers, fields, plain, table


def _runtimes(data: Data) -> str:
    rows = [
        (it["name"], "yes" if it["installed"] else "no", it["version"] or "")
        for it in data["items"]
    ]
    missing = [
        f"{it['name']}: {it['install']}"
        for it in data["items"]
        if it["install"] and not it["installed"]
    ]
    how = plain("\n  ".join(["\n\nTo install the others:", *missing])) if missing else ""
    return table(("NAME", "INSTALLED", "VERSION"), rows) + how


def _runtime(data: Data) -> str:
    it = data["runtime"]
    return fields(
        ("Runtime", f"{it['name']} {it['version'] or ''}".strip()),
        ("Program", it["program"]),
        ("Default model", it["defaultModel"]),
        ("Models", ", ".join(it["models"] or ())),
        *it["permissionModes"].items(),
        ("Problem", it["problem"] and it["problem"]["message"]),
        ("Install", not it["installed"] and it["install"]),
    )


RENDERERS: Renderers = {"runtime list": _runtimes, "runtime describe": _runtime}
