"""`apply` and `task export`. Files are read and written here, since the host may be elsewhere."""

import os
import re
import sys
from collections import Counter

from wakeful.cli.commands import Invocation
from wakeful.cli.table import UsageError
from wakeful.cli.terminal import Data, clearing_progress, show_progress, warnings
from wakeful.errors import WakefulError
from wakeful.taskfiles.finding import canonical_path, find_files, read_files, yaml_warnings

_FEW_FILES = 500  # These need no progress, and go in one request.
_LONGEST_STEM = 50  # In characters. A file's name has 255 bytes at most.


@clearing_progress()
def apply(call: Invocation) -> Data:
    fields = call.fields
    fields["path"] = canonical_path(fields["path"], may_be_gone="allowEmpty" in fields)
    paths, sent = find_files(fields["path"]), 0

    def send(files: dict[str, str], *, more: bool) -> Data:
        reply = call.request(files=files, more=more)
        fields["upload"] = reply["upload"]
        reply["warnings"] += [] if more else yaml_warnings(fields["path"])
        return reply

    for files in read_files(paths):
        if len(files) == len(paths) <= _FEW_FILES:
            return send(files, more=False)
        show_progress(f"Reading: {sent:,} of {len(paths):,} files")
        sent += len(files)
        unchecked = send(files, more=True)["unchecked"]
    while unchecked:
        show_progress(f"Checking: {sent - unchecked:,} of {sent:,} files")
        unchecked = send({}, more=True)["unchecked"]
    show_progress("Comparing" if "dryRun" in fields else "Storing")
    return send({}, more=False)


@clearing_progress()
def export(call: Invocation) -> Data:
    fields, as_json = call.fields, call.as_json
    folder, replace = fields.pop("to", None), fields.pop("replace", False)
    if folder is None and (replace or not (as_json or "id" in fields)):
        raise UsageError("Name one task to print, or give --to DIR for the files.")
    data = page = call.request(limit=fields.get("limit", 500))
    while page["nextCursor"] and "limit" not in fields:
        show_progress(f"Exporting: {len(data['items']):,} tasks")
        page = call.request(limit=500, cursor=page["nextCursor"])
        data = page | {key: data[key] + page[key] for key in ("items", "warnings")}
    if folder is not None:
        return _write(data, folder, replace)
    if not as_json:  # Standard output is the file.
        for warning in warnings(data):
            print(warning, file=sys.stderr)
        data["warnings"] = []
    return data


def _write(data: Data, folder: str, replace: bool) -> Data:
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise WakefulError("file_exists", f"{folder} is a file. Give --to a folder.")
    taken = {"readme"}  # `apply` passes over that one.
    for item in reversed(data["items"]):  # The oldest has the plain name, and so keeps it.
        stem = re.sub(r"\W+", "-", item["name"].lower())[:_LONGEST_STEM].strip("-")
        stem = stem if stem and stem not in taken else f"{stem}-{item['id']}".lstrip("-")
        taken.add(stem)
        item["file"] = os.path.join(folder, f"{stem}.md")
        if not replace and _holds_other(item["file"], item["text"]):
            message = f"{item['file']} exists, and differs. Nothing was written. Add --replace."
            raise WakefulError("file_exists", message)
    os.makedirs(folder, exist_ok=True)
    for item in data["items"]:
        with open(item["file"], "w", encoding="utf-8") as file:
            file.write(item["text"])
    for name, count in Counter(item["name"] for item in data["items"]).items():
        if count > 1:
            data["warnings"].append(f"{count} tasks are named {name!r}, which `apply` refuses.")
    return data | {"folder": folder}


def _holds_other(path: str, text: str) -> bool:
    if not os.path.lexists(path):
        return False
    with open(path, "rb") as file:
        return file.read() != text.encode()
