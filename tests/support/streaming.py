"""Server-sent events in front of a ModelServer, for the agents that only stream.

A Responses call scripted as `namespace.tool` is sent as that tool in that namespace.
"""

import json
import threading
from contextlib import closing, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class StreamingFront:
    def __init__(self, model):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = model
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.replace(":streamGenerate", ":generate")
        write = next((write for mark, write in WRITERS.items() if mark in path), None)
        streams = write and (path != self.path or asked.pop("stream", False))
        headers = {
            name: value for name, value in self.headers.items() if "length" not in name.lower()
        }
        with closing(HTTPConnection("127.0.0.1", self.server.model.port)) as model:
            model.request("POST", path, json.dumps(asked), headers)
            reply = model.getresponse()
            body, kind = reply.read(), reply.getheader("Content-Type")
        if streams and reply.status == 200:
            body, kind = "".join(write(json.loads(body))).encode(), "text/event-stream"
        self.send_response(reply.status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _data(body):
    return f"data: {json.dumps(body)}\n\n"


def _event(kind, **fields):
    return f"event: {kind}\n{_data({'type': kind, **fields})}"


def _chat(body):
    [choice] = body["choices"]
    delta = choice.pop("message")
    for index, call in enumerate(delta.get("tool_calls", [])):
        call["index"] = index
    yield _data(body | {"object": "chat.completion.chunk", "choices": [choice | {"delta": delta}]})
    yield "data: [DONE]\n\n"


def _responses(body):
    yield _event("response.created", response=body | {"output": [], "status": "in_progress"})
    for index, item in enumerate(body["output"]):
        if "." in item.get("name", ""):
            item["namespace"], item["name"] = item["name"].split(".")
        if item["type"] == "message":
            place = {"item_id": item["id"], "output_index": index, "content_index": 0}
            yield _event(
                "response.output_item.added", output_index=index, item=item | {"content": []}
            )
            yield _event("response.output_text.delta", delta=item["content"][0]["text"], **place)
            for number, note in enumerate(item["content"][0]["annotations"]):
                added = "response.output_text.annotation.added"
                yield _event(added, annotation=note, annotation_index=number, **place)
            yield _event("response.output_text.done", text=item["content"][0]["text"], **place)
        else:
            yield _event("response.output_item.added", output_index=index, item=item)
            item.setdefault("status", "completed")
        yield _event("response.output_item.done", output_index=index, item=item)
    yield _event("response.completed", response=body)


def _google(body):
    yield _data(body)


# The ModelServer streams Anthropic's API by itself.
WRITERS = {"/chat/completions": _chat, "/responses": _responses, ":generate": _google}
