"""The MCP server that an agent starts: it joins its stdin and stdout to the worker.

It uses named pipes, which every sandbox allows and which only this run can open. It is run as a
plain script while the agent waits, so it must stay quick to load.
"""

import os
import select
import sys

LISTENER = "door"
"""The pipe on which a relay names itself. Its own two pipes are NAME.up and NAME.down."""


def main(folder: str, server: str) -> None:
    os.chdir(folder)
    name = f"{server}.{os.urandom(8).hex()}"
    for end in ("up", "down"):
        os.mkfifo(f"{name}.{end}", 0o600)
    down = os.open(f"{name}.down", os.O_RDONLY | os.O_NONBLOCK)
    os.write(os.open(LISTENER, os.O_WRONLY | os.O_NONBLOCK), f"{name}\n".encode())
    with open(f"{name}.up", "wb") as up:  # This waits until the worker has opened both.
        while True:
            source = select.select([0, down], [], [])[0][0]
            if not (data := os.read(source, 1 << 16)):
                break
            sink = up if source == 0 else sys.stdout.buffer
            sink.write(data)
            sink.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
