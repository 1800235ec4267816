"""The Task Center over plain HTTP, as a browser and its script would ask for it."""

import gzip
import json
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage
from urllib.parse import urlencode, urlsplit


@dataclass
class Answer:
    status: int
    headers: HTTPMessage
    raw: bytes

    @property
    def text(self):
        return (
            gzip.decompress(self.raw) if self.headers["Content-Encoding"] else self.raw
        ).decode()

    @property
    def json(self):
        return json.loads(self.text)


class Visitor:
    def __init__(self, host):
        self.host, self.cookie, self.key = host, "", "none"

    @contextmanager
    def open(self, method, path, body=None, headers=None):
        """A header given as None is left out."""
        usual = {"Cookie": self.cookie, "Accept": "text/html", "Accept-Encoding": "gzip"}
        usual["Wakeful-Key"] = self.key
        sent = {name: it for name, it in (usual | (headers or {})).items() if it is not None}
        with closing(HTTPConnection(urlsplit(self.host.url).netloc, timeout=90)) as connection:
            connection.request(method, path, body, sent)
            yield connection.getresponse()

    def get(self, path, headers=None):
        with self.open("GET", path, None, headers) as response:
            return Answer(response.status, response.headers, response.read())

    def post(self, path, headers=None, **fields):
        usual = {"Origin": self.host.url}
        usual["Content-Type"] = "application/x-www-form-urlencoded"
        with self.open("POST", path, urlencode(fields, True), usual | (headers or {})) as response:
            return Answer(response.status, response.headers, response.read())

    def sign_in(self, token=None):
        answer = self.post("/sign-in", token=token or self.host.token)
        self.cookie, self.key = answer.headers["Set-Cookie"].partition(";")[0], answer.json["key"]
        return self
