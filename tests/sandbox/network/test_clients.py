"""Real tools, which have only the proxy's variables and a placeholder, against a private forge."""

import hashlib
import json
import shutil
import subprocess
import sys
import tarfile
import zipfile
from dataclasses import replace

import pytest

from tests.support.stand_ins import forge
from wakeful.sandbox.network.bound import bind

pytestmark = pytest.mark.anyio
VALUE = "ghp_" + "R3alValu3" * 4


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


@pytest.fixture
async def served(net):
    """The folder that https://$HOST/ serves to the holder of $TOKEN."""
    (folder := net.folder / "served").mkdir()
    net.public("forge.test")
    with forge(folder, VALUE, net.tls("forge.test")) as port:
        host = f"forge.test:{port}"
        secret = replace(bind(VALUE, [host]), git_hosts=(host, "forge.test"))
        net.env |= {"HOST": host, "TOKEN": secret.placeholder}
        net.env["GIT_CONFIG_PARAMETERS"] = "'user.name=Me' 'user.email=me@a.test'"
        put(net.folder, {".gitconfig": '[credential]\nhelper = "!echo password=stale #"'})
        await net.start(host, secrets=[secret])
        yield folder


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))


def pack(archive, top, files):
    put(archive.parent / top, files)
    with tarfile.open(archive, "w:gz") as packed:
        packed.add(archive.parent / top, top)
    return archive.read_bytes()


@pytest.mark.parametrize(
    "login", ["", *(pytest.param(it, marks=pytest.mark.long) for it in ("$TOKEN@", "me:$TOKEN@"))]
)
async def test_git_pushes(net, served, login):
    subprocess.run(["git", "init", "-q", "--bare", served / "app.git"], check=True)
    # Past its buffer, git sends the pack in chunks.
    output = await net.run(
        "git init -qb main app && cd app && head -c 1500000 /dev/urandom > big && git add . && "
        f"git commit -qm Big && git push -q https://{login}$HOST/app.git main && "
        f"git clone -qb main https://{login}$HOST/app.git ../again && cmp big ../again/big"
    )
    assert output == ""


async def test_git_takes_an_ssh_remote_over_https(net, served):
    output = await net.run("git ls-remote --get-url git@forge.test:me/app.git")
    assert output == "https://forge.test/me/app.git\n"


@pytest.mark.long
@pytest.mark.parametrize(
    "install",
    [
        f"{sys.executable} -m pip install --isolated --disable-pip-version-check",
        f"{sys.executable} -m uv pip install",
    ],
    ids=["pip", "uv"],
)
async def test_python_packages_are_installed(net, served, install):
    name = "tiny-1.0-py3-none-any.whl"
    put(served, {"tiny/index.html": f'<!DOCTYPE html><a href="/{name}">{name}</a>'})
    with zipfile.ZipFile(served / name, "w") as wheel:
        wheel.writestr("tiny.py", "")
        info = "tiny-1.0.dist-info"
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")
    output = await net.run(f"{install} --target lib --index-url https://me:$TOKEN@$HOST/ tiny")
    assert (net.folder / "lib/tiny.py").exists(), output


@pytest.mark.long
@needs("npm")
async def test_npm_installs(net, served):
    url, about = f"https://{net.env['HOST']}/", {"name": "tiny", "version": "1.0.0"}
    pack(served / "tiny.tgz", "package", {"package.json": about})
    versions = {"1.0.0": about | {"dist": {"tarball": f"{url}tiny.tgz"}}}
    put(served, {"tiny": {"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": versions}})
    put(
        net.folder,
        {"package.json": {}, ".npmrc": f"cafile=roots.pem\n{url[6:]}:_authToken=${{TOKEN}}"},
    )
    output = await net.run(
        f"npm install --fetch-retries 0 --no-audit --no-update-notifier --registry {url} tiny"
    )
    assert (net.folder / "node_modules/tiny").exists(), output


@pytest.mark.long
@needs("cargo")
async def test_cargo_fetches(net, served):
    url, about = f"https://{net.env['HOST']}/", '[package]\nname = "%s"\nversion = "1.0.0"\n'
    crate = pack(served / "tiny", "tiny-1.0.0", {"Cargo.toml": about % "tiny", "src/lib.rs": ""})
    digest = hashlib.sha256(crate).hexdigest()
    entry = {"name": "tiny", "vers": "1.0.0", "deps": [], "features": {}, "cksum": digest}
    put(
        served, {"config.json": {"dl": url + "{crate}", "auth-required": True}, "ti/ny/tiny": entry}
    )
    wanted = '[dependencies]\ntiny = { version = "1", registry = "own" }'
    put(net.folder, {"Cargo.toml": about % "app" + wanted, "src/lib.rs": ""})
    cargo = subprocess.check_output("rustup which cargo || command -v cargo", shell=True, text=True)
    output = await net.run(
        f"PATH=$(dirname {cargo.strip()}):$PATH CARGO_REGISTRIES_OWN_TOKEN=$TOKEN cargo fetch",
        CARGO_REGISTRIES_OWN_INDEX=f"sparse+{url}",
        CARGO_REGISTRIES_OWN_CREDENTIAL_PROVIDER="cargo:token",
    )
    assert "Downloaded tiny v1.0.0" in output


@pytest.mark.long
@needs("mvn")
async def test_maven_fetches(net, served):
    named = "<groupId>t</groupId><artifactId>base</artifactId><version>1</version>"
    project = "<project><modelVersion>4.0.0</modelVersion>%s<packaging>pom</packaging></project>"
    put(served, {"t/base/1/base-1.pom": project % named})
    settings = (
        "<settings><localRepository>m2</localRepository><servers><server><id>own</id>"
        "<username>me</username><password>${env.TOKEN}</password></server></servers><mirrors>"
        "<mirror><id>own</id><mirrorOf>*</mirrorOf><url>https://${env.HOST}/</url></mirror>"
        "</mirrors></settings>"
    )
    child = project % f"<parent>{named}</parent><artifactId>app</artifactId>"
    put(net.folder, {"pom.xml": child, "settings.xml": settings})
    assert "BUILD SUCCESS" in await net.run("mvn -B -s settings.xml -gs settings.xml validate")
