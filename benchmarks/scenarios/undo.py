"""What the two snapshots add to a run in a large workspace, in CPU time of the host's processes."""

import random
from statistics import median

from benchmarks.figure import Figure
from benchmarks.meters import family_cpu, milliseconds
from tests.support.host import Host
from tests.support.model_server import call

FILES, ROUNDS, CHANGED = 20_000, 7, 50
WRITE = call("shell", command=f"for n in $(seq {CHANGED}); do date +%N >> 0/0/$((n - 1)); done")
READ = call("read_file", path="0/0/0")


def measure(lab):
    figures = []
    for files in (FILES, 10 * FILES):
        with Host(lab.scratch / f"undo-{files}", lab.model.config()) as host:
            _fill(host.workspace, files)
            figures += _figures(host.start(), lab.model, files)
    return figures


def _figures(host, model, files):
    task = host.add(prompt="Work")

    def cpu(work, *, copies):
        host.configure(f"undo_store_mb = {10_000 * copies}\n{model.config()}")
        model.script(work)
        before = family_cpu(host.process.pid)
        run = host.run_now(task)
        spent = (family_cpu(host.process.pid) - before) * 1000
        assert run["status"] == "completed", run
        if copies and work is WRITE:
            assert host.call("run diff", id=run["id"])["total"] == CHANGED
        return spent, run["id"]

    def added(work):
        """In turns, so that other load falls on both alike."""
        pairs = [[cpu(work, copies=it)[0] for it in (False, True)] for _ in range(ROUNDS)]
        return [with_copies - median(it[0] for it in pairs) for _, with_copies in pairs]

    cpu(WRITE, copies=False)  # It starts the model's worker.
    first = cpu(WRITE, copies=True)[0]
    reading, writing = added(READ), added(WRITE)
    undo, undone = milliseconds(host.call, "run undo", id=cpu(WRITE, copies=True)[1])
    assert undone["restoredCount"] == CHANGED
    goal = {"at_most": 400} if files == FILES else {}
    return [
        Figure(f"CPU of the first run that writes, {files:,} files", "ms", [first]),
        Figure(f"CPU added to a later run that writes, {files:,} files", "ms", writing, **goal),
        Figure(f"CPU added to a run that only reads, {files:,} files", "ms", reading),
        Figure(f"To undo {CHANGED} changes, {files:,} files", "ms", [undo]),
    ]


def _fill(workspace, files):
    """Folders of ten files, as in a source tree, and one with all that the run changes."""
    chance = random.Random(0)
    for number in range(files):
        group = number // 10 if number >= CHANGED else 0
        folder = workspace / str(group // 50) / str(group % 50)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / str(number)).write_text(chance.randbytes(chance.randrange(2000)).hex())
