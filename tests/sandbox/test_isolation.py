"""What a run's commands can reach and change, in each tier, as root and as a plain user."""

import json
import os
import select
import shlex
import socket
import sys
from contextlib import contextmanager

import pytest

from tests.support.host import Host, eventually
from tests.support.model_server import Hang, ModelServer, call
from tests.support.web_server import WebServer

if sys.platform != "linux":
    pytest.skip("The tiers are Linux's", allow_module_level=True)

from tests.support.namespaces import IP, Network
from tests.support.tiers import NOBODY, started_as

PROBE = """
import fcntl, json, os, socket, sys, urllib.request
def get(url, proxy=None):
    request = urllib.request.Request(url)
    if proxy:
        request.set_proxy(proxy.split("/")[2], "http")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert direct.open(request, timeout=20).read() == b"hello"
def talk(bound, dialled):
    family = socket.AF_INET6 if ":" in bound else socket.AF_INET
    with socket.create_server((bound, 0), family=family, dualstack_ipv6=bound == "::") as server:
        with socket.create_connection((dialled, server.getsockname()[1])) as client:
            server.accept()[0].send(b"x")
            assert client.recv(1) == b"x"
def works(code):
    try:
        exec(code, globals())
    except OSError:
        return False
    return True
print(json.dumps({code: works(code) for code in sys.argv[1:]}))
"""
LONG = pytest.mark.long
MACHINES = [
    ("namespaces", None),
    ("broker", NOBODY if os.geteuid() == 0 else None),
    pytest.param("namespaces", NOBODY, marks=LONG),
    pytest.param("broker", None, marks=LONG),
    pytest.param("container", NOBODY, marks=LONG),
    pytest.param("container", None, marks=LONG),
]


def shell(command):
    return call("shell", command=command)


def trying(allowed=(), refused=()):
    expected = dict.fromkeys(allowed, True) | dict.fromkeys(refused, False)
    return shell(shlex.join([sys.executable, "-IS", "-c", PROBE, *expected])), expected


def work(host, model, *steps, **choices):
    """Each step is a shell command that must succeed, or what `trying` gave."""
    model.script(*(shell(it) if isinstance(it, str) else it[0] for it in steps))
    asked = len(model.requests)
    run = host.run_once(f"task-{asked}", prompt="Work", **choices)
    assert run["status"] == "completed", run
    for number, step in enumerate(steps, asked + 1):
        told = model.requests[number].tool_results[-1]
        assert told.endswith("[Exit status 0]"), told
        if not isinstance(step, str):
            assert json.loads(told.splitlines()[0]) == step[1]
    return host.call("run get", id=run["id"])["run"]


@contextmanager
def a_host(folder, model, tier, user=None):
    with Host(folder, model.config()) as host:
        for name in ("sibling/.env", "shown/notes", "user/Documents/letter"):
            (folder / name).parent.mkdir()
            (folder / name).write_text("made up")
        yield host.start(**started_as(tier, user, folder))


def endpoint(url):
    return url.split("/")[2]


@pytest.mark.parametrize(("tier", "user"), MACHINES)
def test_a_run_has_what_it_was_given_and_no_more(tmp_path, model, tier, user):
    with a_host(tmp_path, model, tier, user) as host, WebServer() as given, WebServer() as other:
        open_url, closed_url = given.serve("/", "hello"), other.serve("/", "hello")
        before = (tmp_path / "shown/notes").stat()
        changes = ["os.chmod({}, 0o700)", "os.utime({}, (1, 2))", "os.chown({}, os.getuid(), -1)"]
        outside = ["'../shown/notes'", "'link'", "shown", "f'/proc/self/fd/{shown}'"]
        files = trying(
            allowed=[
                "open('own', 'w'); own = os.open('own', 0); shown = os.open('../shown/notes', 0)",
                "os.symlink('../shown/notes', 'link'); os.utime('link', follow_symlinks=False)",
                *(change.format(it) for change in changes for it in ("'own'", "own")),
                "own = os.stat(own); assert (own.st_mode & 0o777, own.st_mtime) == (0o700, 2)",
                f"assert os.statvfs('/').f_blocks == {os.statvfs('/').f_blocks}",
                *["assert os.fstatvfs(0).f_flag & os.ST_RDONLY"] * (tier == "namespaces"),
            ],
            refused=[
                *("open('../sibling/.env')", "open('../user/Documents/letter')"),
                *("open('../new', 'w')", "open('link', 'a')"),
                *(change.format(it) for change in changes for it in outside),
                "os.setxattr('link', 'user.note', b'x')",
                "fcntl.ioctl(shown, 0x40086602, fcntl.ioctl(shown, 0x80086601, bytes(8)))",
                *["os.stat('../sibling')"] * (tier == "namespaces"),
            ],
        )
        serve = (
            "import os, socket; server = socket.create_server(('', 0)); "
            "print(server.getsockname()[1], file=open('port', 'w'), flush=True); "
            "os.fork() or server.accept()[0].send(b'hello')"
        )
        network = trying(
            allowed=[
                *(f"get({open_url!r})", f"get({open_url!r}, os.environ['http_proxy'])"),
                f"get({open_url.replace('127.0.0.1', 'localhost')!r})",
                *("talk('127.0.0.1', 'localhost')", "talk('0.0.0.0', '0.0.0.0')"),
                *["talk('::', '127.0.0.1')", "talk('::1', '::1')"] * has_ipv6(),
                "assert socket.create_connection(('127.0.0.1', int(open('port').read()))).recv(5)",
            ],
            refused=[
                *(f"get({closed_url!r})", f"get({closed_url!r}, os.environ['http_proxy'])"),
                # A server of its own on that port, at another address, does not open the port.
                f"mine = socket.create_server(('127.0.0.2', {endpoint(closed_url).split(':')[1]}))"
                f"; get({closed_url!r})",
                # Nothing listens there, as when its own server is not up yet.
                "idle = socket.socket(); idle.bind(('127.0.0.1', 0)); "
                "socket.create_connection(idle.getsockname())",
            ],
        )
        run = work(
            host,
            model,
            files,
            f"{sys.executable} -IS -c {shlex.quote(serve)} >/dev/null 2>&1",
            network,
            "git init -q a && tar cf a.tar a && rm -r a && tar xf a.tar && cp -p a.tar b.tar && "
            "wakeful task get $WAKEFUL_TASK_ID >/dev/null",
            allowRead=[str(tmp_path / "shown")],
            allowHost=[endpoint(open_url)],
        )
    assert (tmp_path / "shown/notes").stat().st_ctime_ns == before.st_ctime_ns
    assert {it["host"]: it["allowed"] for it in run["connections"]} == {
        endpoint(open_url): True,
        endpoint(closed_url): False,
    }
    assert not other.visits


@LONG
@pytest.mark.parametrize("tier", ["namespaces", "broker", "container"])
def test_everyday_uses_of_sockets_work(tmp_path, model, tier):
    free_port = "one = socket.socket(); one.bind(('', 0)); at = one.getsockname(); one.close()"
    retry = "again = socket.socket(); assert again.connect_ex(('127.0.0.1', at[1]))"
    serve = "two = socket.socket(); two.bind(at); two.listen(); two.listen(5)"
    twice = "again.connect(('127.0.0.1', at[1])); assert again.connect_ex(at) == 106"  # EISCONN
    ends = "again.close(); assert two.accept()[0].recv(1) == b''"
    threads = (
        "from concurrent.futures import ThreadPoolExecutor as Pool; "
        "list(Pool(8).map(talk, ['127.0.0.1'] * 300, ['127.0.0.1'] * 300))"
    )
    local = (
        "from multiprocessing.connection import Client, Listener; "
        "os.chdir(os.environ['TMPDIR']); listener = Listener('s'); "
        "Client('s').send(1); listener.accept().recv()"
    )
    private = ["open('/tmp/mine', 'w')", "import multiprocessing; multiprocessing.Lock()"]
    private += ["socket.getaddrinfo('::1', 1, flags=socket.AI_ADDRCONFIG)"] * has_ipv6()
    with a_host(tmp_path, model, tier) as host:
        steps = [free_port, retry, serve, twice, ends, threads, local]
        if tier == "namespaces":
            work(host, model, trying([*steps, *private]), "test -e /tmp/mine")
            work(host, model, "test ! -e /tmp/mine", "touch /tmp/mine")
            first, second = model.requests[-1].tool_results
            assert ("removed after the run" in first, second) == (True, "[Exit status 0]")
        else:
            work(host, model, trying(steps, ["socket.socket(type=socket.SOCK_DGRAM)"]))
        offline = trying(["open('a', 'w'); os.chmod('a', 0o600)"], ["socket.socket()"])
        work(host, model, offline, network=False)


@LONG
def test_what_cannot_be_confined_is_withheld_and_named(tmp_path, model):
    with WebServer() as given:
        url = given.serve("/", "hello")
        direct, proxied = f"get({url!r})", f"get({url!r}, os.environ['http_proxy'])"
        for tier, step, words in (
            ("bare", trying(["open('a', 'w')"], [direct, "os.chmod('a', 0)"]), "have no network"),
            ("no-ptrace", trying([proxied, "talk('', '127.0.0.1')"], [direct]), "only through"),
        ):
            with a_host(tmp_path / tier, model, tier) as host:
                work(host, model, step, allowHost=[endpoint(url)])
                receipt = host.call("task add", name="another", prompt="Work")["receipt"]
                assert words in " ".join(receipt["warnings"])


@LONG
@pytest.mark.parametrize("tier", ["broker", "container"])
def test_no_other_program_can_use_a_runs_proxy(tmp_path, model, tier):
    with a_host(tmp_path, model, tier) as host, WebServer() as given:
        url, hang = given.serve("/", "hello"), Hang()
        model.script(shell("echo $http_proxy"), hang)
        host.run_now(host.add(prompt="Work", allowHost=[endpoint(url)]), wait=False)
        assert hang.arrived.wait(30)
        port = int(endpoint(model.requests[-1].tool_results[0].split()[0]).split(":")[1])
        with socket.create_connection(("127.0.0.1", port), timeout=20) as stranger:
            assert stranger.recv(1) == b""


@pytest.mark.network
@pytest.mark.skipif(os.geteuid() != 0 or not IP, reason="It needs root and iproute2")
@pytest.mark.parametrize("user", [None, NOBODY])
@pytest.mark.parametrize("tier", ["namespaces", "broker", "container"])
def test_other_machines_are_apart_unless_granted(tmp_path, tier, user):
    with Network() as network:
        here, there = network.machine(), network.machine()
        with here.inside():
            model = network.enter_context(ModelServer())
        with there.inside():
            given, other = (
                network.enter_context(socket.create_server((there.address, 0))) for _ in range(2)
            )
            datagrams = network.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            datagrams.bind(other.getsockname())
        host = here.host(tmp_path, model.config()).start(**started_as(tier, user, tmp_path))
        at_given, at_other = given.getsockname(), other.getsockname()
        dial = "socket.create_connection({}).send(b'x')".format
        refused = [
            dial(at_other),
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {at_other})",
            f"socket.socket().sendto(b'x', socket.MSG_FASTOPEN, {at_other})",
        ]
        granted = [f"{there.address}:{at_given[1]}"]
        work(host, model, trying([dial(at_given)], refused), allowHost=granted)
        assert select.select([given, other, datagrams], [], [], 0)[0] == [given]
        work(host, model, trying([dial(at_other)]), allowPrivateNetwork=True)
        with other.accept()[0] as accepted:
            assert accepted.recv(1) == b"x"

        serve = "import socket; s = socket.create_server(('', 8000)); open('up', 'w'); s.accept()"
        model.script(shell(f"{sys.executable} -IS -c {shlex.quote(serve)}"))
        host.run_now(host.add("server", prompt="Work", allowPrivateNetwork=True), wait=False)
        eventually((host.workspace / "up").exists)
        with there.inside(), pytest.raises(ConnectionRefusedError):
            socket.create_connection((here.address, 8000))


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True
