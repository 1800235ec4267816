"""Small servers that stand in for outside services."""

import os
import subprocess
import threading
from base64 import b64decode
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


def reply(body=b"", *headers, status=b"200 OK"):
    lines = [b"HTTP/1.1 " + status, b"Content-Length: %d" % len(body), *headers]
    return b"\r\n".join(lines) + b"\r\n\r\n" + body


class Echo:
    """For `asyncio.start_server`. Answers each request with its head, and keeps it."""

    def __init__(self, answer=reply):
        self.heads, self.connections, self._answer = [], 0, answer

    async def __call__(self, reader, writer):
        self.connections += 1
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            self.heads.append(head.decode())
            writer.write(self._answer(head))


@contextmanager
def forge(folder, token, tls=None):
    """Serves the folder's files and git repositories to whoever has the token. Gives its port."""

    class Handler(SimpleHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def __init__(self, *args):
            super().__init__(*args, directory=folder)

        def do_GET(self):
            body = b"".join(self.body())
            scheme, _, given = self.headers.get("Authorization", "").rpartition(" ")
            if token not in (
                b64decode(given).decode().split(":") if scheme == "Basic" else [given]
            ):
                challenge = b'WWW-Authenticate: Basic realm="forge"'
                self.wfile.write(reply(b"", challenge, status=b"401 Unauthorized"))
            elif ".git/" in self.path:
                self.wfile.write(self.ask_git(body))
            else:
                super().do_GET()

        do_POST = do_GET

        def body(self):
            if "Transfer-Encoding" not in self.headers:
                yield self.rfile.read(int(self.headers.get("Content-Length", 0)))
                return
            while size := int(self.rfile.readline(), 16):
                yield self.rfile.read(size + 2)[:-2]
            self.rfile.readline()

        def ask_git(self, body):
            path, _, query = self.path.partition("?")
            env = {
                "PATH": os.environ["PATH"],
                "GIT_PROJECT_ROOT": str(folder),
                "GIT_HTTP_EXPORT_ALL": "1",
                "REMOTE_USER": "someone",
                "REQUEST_METHOD": self.command,
                "PATH_INFO": path,
                "QUERY_STRING": query,
                "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            }
            said = subprocess.check_output(["git", "http-backend"], input=body, env=env)
            headers, _, answer = said.partition(b"\r\n\r\n")
            return reply(answer, headers)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_port
        server.shutdown()
