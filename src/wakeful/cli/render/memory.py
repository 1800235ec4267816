"""Memories, notebooks and records."""

from wakeful.cli.terminal import Data, Renderers, fields, local, paint, plain, table


def _line(memory: Data) -> str:
    return f"{paint(memory['id'], '2')}  {plain(memory['text'])}"


def _remembered(data: Data) -> str:
    return f"{'Remembered' if data['changed'] else 'Already known'}: {_line(data['memory'])}"


def _memories(data: Data) -> str:
    return "\n".join(map(_line, data["items"])) or "No memories."


def _words(record: Data) -> str:
    return "\n\n".join(filter(None, (record["text"], record["transcript"])))


def _record(data: Data) -> str:
    record = data["record"]
    about = fields(
        ("Record", record["id"]),
        ("Saved", local(record["createdAt"])),
        ("Tags", ", ".join(record["tags"])),
        ("Audio", record["audio"]),
        ("Transcription", (record["transcriptionError"] or {}).get("message")),
        ("Tasks", ", ".join(record["taskIds"])),
    )
    return f"{about}\n\n{plain(_words(record))}".rstrip()


def _records(data: Data) -> str:
    rows = [
        (it["id"], local(it["createdAt"]), ", ".join(it["tags"]), _words(it) or "(audio)")
        for it in data["items"]
    ]
    return table(("ID", "SAVED", "TAGS", "TEXT"), rows) if rows else "No records."


RENDERERS: Renderers = {
    **dict.fromkeys(("memory add", "memory update"), _remembered),
    **dict.fromkeys(("memory list", "memory search"), _memories),
    "memory delete": lambda data: f"Forgot {_line(data['memory'])}",
    "notebook get": lambda data: plain(data["notebook"]["text"]) or "The notebook is empty.",
    "notebook set": lambda data: f"Saved the notebook of {data['notebook']['taskId']}.",
    "notebook clear": lambda data: f"Emptied the notebook of {data['notebook']['taskId']}.",
    **dict.fromkeys(("record create", "record get", "record transcribe"), _record),
    "record list": _records,
    "record delete": lambda data: f"Deleted the record {data['record']['id']}.",
}
