"""The MCP server that an agent starts: it joins its stdin and stdout to the worker's socket.

It is run as a plain script while the agent waits, so it must stay quick to load.
"""

import os
import select
import socket
import sys

if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX) as worker:
        worker.connect(sys.argv[1])
        while True:
            source = select.select([0, worker.fileno()], [], [])[0][0]
            if not (data := os.read(source, 1 << 16)):
                break
            if source == 0:
                worker.sendall(data)
            else:
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()
