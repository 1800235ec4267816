"""Small servers for `asyncio.start_server`, which stand in for outside services."""


def reply(body=b"", *headers, status=b"200 OK"):
    lines = [b"HTTP/1.1 " + status, b"Content-Length: %d" % len(body), *headers]
    return b"\r\n".join(lines) + b"\r\n\r\n" + body


class Echo:
    """Answers each request with its head, and keeps it."""

    def __init__(self, answer=reply):
        self.heads, self.connections, self._answer = [], 0, answer

    async def __call__(self, reader, writer):
        self.connections += 1
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            self.heads.append(head.decode())
            writer.write(self._answer(head))
