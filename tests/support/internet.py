"""Stand-ins for public services, on a machine of a closed network. Needs root.

Their address looks public, but the network has no route out, so nothing leaves the test.
"""

import base64
import hashlib
import io
import json
import ssl
import subprocess
import tarfile
import threading
import zipfile
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme

from tests.support.tiers import mount, own_mounts

ADDRESS = "11.22.33.44"
NAMES = (
    *("pypi.org", "files.pythonhosted.org", "registry.npmjs.org", "github.com", "api.github.com"),
    *("news.example.org", "paper.example.com", "drop.example.net"),
)
WHEEL = "tea-1-py3-none-any.whl"


def a_wheel():
    file, info = io.BytesIO(), "tea-1.dist-info"
    with zipfile.ZipFile(file, "w") as wheel:
        wheel.writestr("tea.py", "HOT = True")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: tea\nVersion: 1\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    return file.getvalue()


def _an_npm_package():
    file = io.BytesIO()
    contents = {"package.json": '{"name":"kettle","version":"1.0.0"}', "index.js": "exports.on=1"}
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        for name, text in contents.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return file.getvalue()


class Internet(ExitStack):
    """Package registries, a git host that wants `token`, and whatever is put in `pages`.

    The same answers on port 8080 of the machine's private address.
    """

    def __init__(self, machine, folder, token):
        super().__init__()
        folder.mkdir()
        self.machine, self.token = machine, token
        self.repository, self.roots = folder / "remote.git", folder / "roots.pem"
        self.visits = []
        """Each as its Host header and its path."""
        self.pages = {}
        self._publish_packages()

    def __enter__(self):
        subprocess.run(["git", "init", "-q", "--bare", self.repository], check=True)
        authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(*NAMES).configure_cert(tls)
        authority.cert_pem.write_to_path(self.roots)
        self.machine.add_address(f"{ADDRESS}/24")
        for address in ((ADDRESS, 443), (ADDRESS, 80), (self.machine.address, 8080)):
            with self.machine.inside():
                server = self.enter_context(ThreadingHTTPServer(address, _Handler))
            server.internet = self
            if address[1] == 443:
                server.socket = tls.wrap_socket(
                    server.socket, server_side=True, do_handshake_on_connect=False
                )
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            self.callback(server.shutdown)
        return self

    def seen_by(self, machine, popen):
        """Give the machine a route here, and a process that starts with `popen` these names."""
        machine.add_address("11.22.33.2/24")
        hosts, then = self.roots.with_name("hosts"), popen["preexec_fn"]
        hosts.write_text(f"127.0.0.1 localhost\n{ADDRESS} {' '.join(NAMES)}\n")

        def enter():
            own_mounts()
            mount(hosts, "/etc/hosts")
            then()

        return popen | {"preexec_fn": enter}

    def _publish_packages(self):
        package, path = _an_npm_package(), "registry.npmjs.org/kettle/-/kettle-1.0.0.tgz"
        dist = {"tarball": f"https://{path}", "shasum": hashlib.sha1(package).hexdigest()}
        versions = {"1.0.0": {"name": "kettle", "version": "1.0.0", "dist": dist}}
        about = {"name": "kettle", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
        link = f'<a href="https://files.pythonhosted.org/{WHEEL}">{WHEEL}</a>'
        self.pages |= {
            "pypi.org/simple/tea/": ("text/html", f"<!DOCTYPE html>{link}".encode()),
            f"files.pythonhosted.org/{WHEEL}": ("application/zip", a_wheel()),
            "registry.npmjs.org/kettle": ("application/json", json.dumps(about).encode()),
            path: ("application/gzip", package),
        }


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        internet, host = self.server.internet, self.headers["Host"]
        internet.visits.append((host, self.path))
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if host == "github.com":
            self._take_push(internet, sent)
        elif host == "api.github.com":
            self._answer(200, "text/plain", f"You sent {self.headers['Authorization']}".encode())
        elif page := internet.pages.get(host + self.path):
            self._answer(200, *page)
        else:
            self._answer(404, "text/plain", b"No such page")

    do_POST = do_HEAD = do_GET

    def _take_push(self, internet, sent):
        login = base64.b64decode(self.headers.get("Authorization", "Basic ").split(" ")[1])
        if internet.token not in login.decode().split(":"):
            self._answer(401, "text/plain", b"", {"WWW-Authenticate": 'Basic realm="git"'})
            return
        asks = self.command == "GET"
        git = ["git", "receive-pack", "--stateless-rpc", *["--advertise-refs"] * asks]
        said = subprocess.check_output([*git, internet.repository], input=sent)
        kind = f"application/x-git-receive-pack-{'advertisement' if asks else 'result'}"
        self._answer(200, kind, b"001f# service=git-receive-pack\n0000" * asks + said)

    def _answer(self, status, kind, body, more=None):
        self.send_response(status)
        for name, value in {
            "Content-Type": kind,
            "Content-Length": len(body),
            **(more or {}),
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        pass
