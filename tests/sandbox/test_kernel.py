"""What the kernel refuses a confined command: on each Landlock version, and for a plain user."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.support.tiers import why_not
from wakeful.config.home import Home
from wakeful.domain.spec import TaskSpec
from wakeful.processes.scope import Scope
from wakeful.sandbox.isolation import Isolation
from wakeful.sandbox.kernel import enclosure, landlock, linux
from wakeful.sandbox.kernel.tier import Tier
from wakeful.sandbox.network.proxy import Proxy
from wakeful.sandbox.network.reach import Reach
from wakeful.sandbox.paths import policy_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Landlock is Linux's")
NOBODY = 65534
PROBE = """
import json, os, resource, socket, sys
def connect(address):
    socket.socket(socket.AF_UNIX).connect(address)
def send(address):
    socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"x", address)
def works(code):
    try:
        exec(code)
    except OSError as error:
        return False if error.errno in (1, 2, 13, 18, 30, 111) else repr(error)
    return True
print(json.dumps({code: works(code) for code in sys.argv[1:]}))
"""


@pytest.fixture
def top(monkeypatch):
    """Open to every user, so that only the sandbox can refuse."""
    with TemporaryDirectory() as folder:
        top = Path(folder).resolve()
        for name in ("user/.ssh/key", "user/notes", "user/work/own", "home/token"):
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            (top / name).write_text("made up")
        monkeypatch.setenv("HOME", str(top / "user"))
        yield top


def probe(top, expected, *, user=None, workspace="user/work", trusted=True, **choices):
    for path in (top, *top.rglob("*")):
        path.chmod(0o777)
    spec = TaskSpec(name="", prompt="p", workspace=str(top / workspace), **choices)
    python = shutil.which("python3", path=os.defpath) if user else sys.executable
    if python is None:
        pytest.skip("There is no Python that every user can run")
    policy = policy_for(Home(str(top / "home")), spec)
    launch = linux.prepare(policy, [python, "-IS", "-c", PROBE, *expected], trusted=trusted)
    printed = subprocess.check_output(
        launch.command, preexec_fn=launch.before_exec, cwd=spec.workspace, user=user
    )
    assert json.loads(printed) == expected


@pytest.mark.parametrize("user", [None, NOBODY])
@pytest.mark.parametrize("abi", [1, 2, 4, 6, 9])
def test_a_command_stays_in_its_workspace(top, monkeypatch, abi, user):
    if abi > landlock.version() or (user and os.getuid() != 0):
        pytest.skip("It needs a later kernel, or root to change user")
    monkeypatch.setattr(landlock, "version", lambda: abi)
    if user:  # Having changed user, the child has no capability left to keep.
        monkeypatch.setattr(linux, "_fewer_capabilities", lambda: bytes(24))
    stream, datagram, abstract = str(top / "agent.sock"), str(top / "log.sock"), f"\0{top}"
    allowed = [
        "open('new', 'w').write('x'); open('own', 'w'); os.mkdir('sub'); os.remove('new')",
        "open('/etc/passwd').read(); open('/dev/null', 'w'); os.listdir('..')",
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); resource.getrlimit(10)",
        "socket.socket(); socket.socketpair(); os.kill(os.getpid(), 0)",
    ]
    refused = [
        *("open('../notes', 'a')", "open('../new', 'w')", "os.remove('../notes')"),
        *("os.truncate('../notes', 0)", "os.open('../notes', os.O_TRUNC)"),
        *("open('../notes')", "open('../.ssh/key')", "open('../../home/token')"),
        "os.symlink('../.ssh/key', 'link'); open('link')",
        "os.symlink('..', 'up'); open('up/notes', 'a')",
        *("os.link('../.ssh/key', 'hard')", "os.link('../notes', 'hard')"),
        "os.rename('../.ssh', 'moved')",
        f"open('/proc/{os.getpid()}/environ').read()",
        f"open('/proc/{os.getpid()}/root{top}/home/token')",
        "resource.prlimit(0, 10, (1, 1))",  # The brand.
        f"os.kill({os.getpid()}, 0)",
        *(f"connect({stream!r})", f"connect({abstract!r})", f"send({datagram!r})"),
    ]
    with ExitStack() as stack:
        for address in (stream, abstract):
            server = stack.enter_context(socket.socket(socket.AF_UNIX))
            server.bind(address)
            server.listen()
        stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)).bind(datagram)
        probe(top, dict.fromkeys(allowed, True) | dict.fromkeys(refused, False), user=user)


def test_closed_places_stay_closed_inside_the_workspace(top):
    refused = ["open('user/.ssh/key')", "open('home/token')", "open('user/.bashrc', 'a')"]
    refused += ["os.rename('user', 'other')", "open('user/.ssh/authorized_keys', 'a')"]
    allowed = ["open('user/notes', 'a')", "open('user/work/new', 'w')"]
    probe(top, dict.fromkeys(allowed, True) | dict.fromkeys(refused, False), workspace="")


def test_a_closed_place_is_not_opened_by_being_the_workspace(top):
    probe(top, {"open('token')": False, "open('new', 'w')": False}, workspace="home")


def test_read_only_writes_nothing(top):
    expected = {"open('own')": True, "open('own', 'a')": False, "open('new', 'w')": False}
    probe(top, expected, permission_mode="read-only")


def test_the_network_can_be_turned_off(top):
    kinds = ("", "socket.AF_INET6", "type=socket.SOCK_DGRAM")
    probe(top, {f"socket.socket({kind})": False for kind in kinds}, network=False)


def test_code_that_a_run_left_gets_no_network_and_no_chmod(top):
    expected = {"open('own')": True, "socket.socket()": False, "os.chmod('../notes', 0)": False}
    probe(top, expected, trusted=False)


TIERS = {
    "namespaces": Tier(True, True, "taken"),
    "broker": Tier(False, True, "taken"),
    "container": Tier(False, True, "lent"),
}


@pytest.mark.parametrize("abi", [1, 9, *(pytest.param(n, marks=pytest.mark.long) for n in (4, 6))])
@pytest.mark.parametrize("tier", TIERS)
def test_a_run_has_its_sockets_and_terminals_on_each_version(top, monkeypatch, tier, abi):
    if reason := why_not(tier) or (abi > landlock.version() and "It needs a later kernel"):
        pytest.skip(reason)
    monkeypatch.setattr(landlock, "version", lambda: abi)
    monkeypatch.setattr(enclosure, "find_tier", lambda: TIERS[tier])
    work, given = str(top / "user/work"), str(top / "home/given.sock")
    other, abstract = str(top / "user/other.sock"), f"\0{top}"
    spec = TaskSpec(name="", prompt="p", workspace=work, allow_read=[str(top / "user")])
    policy = policy_for(Home(str(top / "home")), spec)._replace(sockets=(given,), terminals=True)
    with ExitStack() as stack:
        for address in (given, other, abstract):
            server = stack.enter_context(socket.socket(socket.AF_UNIX))
            server.bind(address)
            server.listen()
        outside = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()
        terminal = os.openpty()
        for end in terminal:
            stack.callback(os.close, end)
        allowed = [
            f"connect({given!r})",
            "near, far = os.openpty(); os.write(near, b'x\\n'); assert os.read(far, 1) == b'x'",
            "s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())",
            "open('../notes'); open('new', 'w'); os.chmod('new', 0o600)",
            *["socket.getaddrinfo('localhost', 1, socket.AF_INET, flags=socket.AI_ADDRCONFIG)"]
            * TIERS[tier].namespaces,
        ]
        refused = [
            *(f"connect({other!r})", f"connect({abstract!r})", "os.chmod('../notes', 0)"),
            *(f"socket.create_connection({outside})", f"open({os.ttyname(terminal[1])!r}, 'w')"),
            "open('../.ssh/key')",
        ]
        # First the refusals: in a namespace, its own terminal may get the same name.
        expected = dict.fromkeys(refused, False) | dict.fromkeys(allowed, True)
        printed = asyncio.run(
            isolated(top, policy, [sys.executable, "-IS", "-c", PROBE, *expected])
        )
    assert json.loads(printed) == expected


@pytest.mark.parametrize("given", ["workspace", "allow_read", "everything", "one file"])
def test_a_runs_root_folder_keeps_closed_places_out(top, monkeypatch, given):
    if reason := why_not("namespaces"):
        pytest.skip(reason)
    (top / "link").symlink_to("user")
    monkeypatch.setenv("HOME", str(top / "link"))
    (top / "user/.gitconfig").symlink_to("../settings")
    (top / "settings").touch()
    choices = {
        "workspace": {"workspace": str(top / "user")},
        "allow_read": {"allow_read": [str(top)]},
        "everything": {"allow_read": ["/"]},
        "one file": {"allow_write": [str(top / "user/notes")]},
    }[given]
    spec = TaskSpec(name="", prompt="p", **{"workspace": str(top / "user/work")} | choices)
    allowed = ["open('../notes')", "open('new', 'w')", f"open('{top}/link/.gitconfig')"]
    refused = ["open('../.ssh/key')", "open('../../home/token')", "open('../.bashrc', 'w')"]
    refused += ["open('../.gitconfig', 'a')", "os.mkdir('../.aws')"]
    expected = dict.fromkeys(allowed, True) | dict.fromkeys(refused, False)
    expected["open('../notes', 'a')"] = given in ("workspace", "one file")
    command = [sys.executable, "-IS", "-c", PROBE, *expected]
    printed = asyncio.run(isolated(top, policy_for(Home(str(top / "home")), spec), command))
    assert json.loads(printed) == expected


def test_a_command_that_cannot_start_in_a_closed_folder_names_the_flag(top):
    if reason := why_not("namespaces"):
        pytest.skip(reason)
    spec = TaskSpec(name="", prompt="p", workspace=str(top / "user/work"))
    with pytest.raises(PermissionError, match="--allow-read"):
        asyncio.run(isolated(top, policy_for(Home(str(top / "user")), spec), ["true"]))


async def isolated(top, policy, command):
    scope, printed = Scope(top, -1), bytearray()
    isolation = Isolation(scope, policy, Proxy(Reach(), [], str(top), lambda *_: None))
    try:
        how = {"cwd": str(top / "user/work"), "stdout": printed.extend, "stderr": printed.extend}
        await (await isolation.spawn(command, env={}, **how)).wait()
    finally:
        await scope.close()
        await isolation.close()
    return printed


def test_an_adopted_orphan_stays_a_descendant_and_is_reaped():
    script = """
import os, subprocess, psutil
from tests.support.host import eventually
from wakeful.sandbox.kernel.enclosure import adopt_orphans
adopt_orphans()
leaving = ["/bin/sh", "-c", "sleep 60 >/dev/null & echo $!; exit 3"]
shell = subprocess.run(leaving, stdout=subprocess.PIPE, start_new_session=True)
orphan = psutil.Process(int(shell.stdout))
parent = orphan.ppid()
orphan.kill()
assert (shell.returncode, parent) == (3, os.getpid())
eventually(lambda: not psutil.pid_exists(orphan.pid))
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])
