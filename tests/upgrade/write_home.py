"""Have a released Wakeful write a home with something of every kind, and record its answers.

    PYTHONPATH=RELEASE RELEASE/.venv/bin/python tests/upgrade/write_home.py

RELEASE is a checkout of that release, installed with the dev and fleet extras. This script uses
its `wakeful` and its `tests.support`. It writes VERSION-sqlite.tar.xz and
VERSION-postgresql.tar.xz beside itself. The archives of 0.1.0 come from commit 7351e28.

Whenever an archive is opened, nothing in it may be due or expired, but for the task `daily`.
"""

import json
import os
import shutil
import subprocess
import tarfile
import wave
from contextlib import ExitStack
from pathlib import Path

from tests.support import postgres
from tests.support.detector import Detector
from tests.support.host import Host, eventually
from tests.support.model_server import ModelServer, call, error, report, text
from tests.support.receivers import WebhookReceiver
from tests.support.web_server import WebServer
from wakeful import __version__

ROOT = Path("/tmp/released-wakeful")
LATER = "2100-01-01 09:00"
WATCHING = {"every": "1h", "startAt": LATER, "script": "cat > evidence.json"}
CONFIG = """
[mcp.search]
command = "/bin/false"

[runtimes.other]
command = "/bin/false"
"""
SKILL = "---\nname: deploy\ndescription: Ships it.\n---\n\nBuild first.\nRun make ship.\n"
FEED = '<rss version="2.0"><channel><item><guid>1</guid><title>One</title></item></channel></rss>'
TASK_FILES = {
    "digest.md": f"---\nat: {LATER}\ntz: Europe/Berlin\nworkspace: ..\n---\nSum up the day.\n",
    "tidy.md": "---\nscript: echo tidy\nafter-task: digest\nworkspace: ..\ntag: a, b\n---\n",
}


def set_up(host, receiver):
    """Channels, secrets, profiles, skills and memory."""
    work = host.workspace
    host.call("channel add", name="notes", url=f"file://{work}/sent")
    host.add_channel("hook", receiver)
    host.call("profile create", name="work", persona="Be brief.", userNotes="Works on an API.")
    host.call("secret set", name="API_KEY", value="made-up-value")
    host.call("secret set", name="API_KEY", value="made-up-for-work", profile="work")
    (work / "deploy").mkdir()
    (work / "deploy/SKILL.md").write_text(SKILL)
    host.call("skill add", folder=str(work / "deploy"))
    host.call("memory add", text="The changelog is NEWS.txt")
    host.call("memory add", text="会议在周二", profile="work")
    (work / "notes.txt").write_text("The sky is green.")
    (work / "vars.env").write_text("REGION=north\n")


def add_tasks(host):
    """Every action, schedule, option and status."""
    work = host.workspace
    host.add("daily", script="true", cron="0 8 * * *", tz="Asia/Tokyo", missed="skip")
    host.add("reminder", message="Renew the domain.", at=LATER, deliver=["notes"])
    host.add(
        "every option",
        prompt="Audit the lockfile.",
        every="2h",
        startAt=LATER,
        jitter="5m",
        tz="Europe/Berlin",
        activeHours="09:00-17:00",
        deadline="2101-01-01",
        maxExecutions=9,
        missed="skip",
        grace="10m",
        verify="test -f notes.txt",
        aiCanExit=True,
        lock="repo",
        session="single",
        skills=["deploy"],
        mcp=["search"],
        permissionMode="workspace",
        tools=["read_file", "shell"],
        allowRead=[str(work / "deploy")],
        allowWrite=[str(work / "sent")],
        allowPrivateNetwork=True,
        model="local:large",
        fallbackModel="local:small",
        secrets=["API_KEY"],
        env={"DEPTH": "2"},
        envFile=str(work / "vars.env"),
        tags=["repo", "ops"],
        deliver=["notes"],
        deliverWhen="change",
        hold="always",
        reviewVia="hook",
        draftExpiry="2d",
        timeout="20m",
        budgets=["90000tokens/day"],
        canSchedule=True,
        maxSteps=12,
    )
    host.add("reader", prompt="Look.", at=LATER, permissionMode="read-only", network="off")
    host.add("in a worktree", prompt="Mend.", at=LATER, worktree=True, workspace=str(work / "repo"))
    host.add("external", prompt="Build.", at=LATER, runtime="other", permissionMode="full")
    host.add("stopped", script="true", cron="30 6 * * mon-fri", tags=["held back"])
    host.call("task stop", id="stopped")
    host.add("archived", script="true", at=LATER)
    host.call("task archive", id="archived")
    host.call("task create-direct", name="not enabled", message="Hello", every="1d")
    host.call("task update", id="reminder", message="Renew the domain, and its certificate.")
    host.call("pause", tag="held back")
    (folder := work / "tasks").mkdir()
    for name, content in TASK_FILES.items():
        (folder / name).write_text(content)
    host.data("apply", str(folder))
    (work / "crontab").write_text("15 3 * * * echo imported\n")
    host.data("import", "crontab", str(work / "crontab"))
    host.data("template", "use", "morning-brief", "--name", "brief")
    host.call("task stop", id="brief")


def run_tasks(host, model):
    """Runs that end in each way, with logs, deliveries, drafts, comments and a notebook."""
    host.delivered(
        host.settled(host.add("once", message="你好", once=True, deliver=["hook"]))[0], "sent"
    )
    script = 'echo "$DEPTH ${#API_KEY} $REGION"'
    variables = {"env": {"DEPTH": "2"}, "envFile": str(host.workspace / "vars.env")}
    host.add("script", script=script, at=LATER, secrets=["API_KEY"], deliver=["notes"], **variables)
    host.add("follower", script="echo followed", afterTask="script")
    host.delivered(host.run_now("script"), "sent")
    host.settled("follower")
    host.call("task run-now", id="script", wait=True, noDeliver=True)
    failed = host.run_once("failing", script="echo broken >&2; exit 3", at=LATER)
    host.call("run retry", id=failed["id"], wait=True)
    host.run_once("blocked", script="true", at=LATER, secrets=["UNSET"])
    running = host.run_now(host.add("cancelled", script="exec sleep 60", at=LATER), wait=False)
    eventually(lambda: host.runs("cancelled")[0]["status"] == "running")
    host.call("run cancel", id=running["id"])

    held = {"at": LATER, "deliver": ["notes"], "hold": "always", "draftExpiry": "3650d"}
    host.delivered(host.run_once("held", message="Waits for approval.", **held), "held")
    draft = host.delivered(host.run_once("rejected", message="Never sent.", **held), "held")
    host.call("delivery reject", id=draft["id"])

    host.add("agent", prompt="What colour is the sky?", at=LATER, session="single")
    model.script(call("read_file", path="notes.txt"), report("Read it", output="Green."))
    host.run_now("agent")
    host.call("notebook set", id="agent", body="Last seen: green.")
    model.script(call("wakeful", operation="task comment", input={"body": "I will."}), text("Done"))
    turn = host.call("task comment", id="agent", body="Keep it short.")["comment"]["runId"]
    eventually(lambda: host.call("run get", id=turn)["run"]["status"] == "completed")
    model.script(error(400))
    host.run_once("refused", prompt="Work.", at=LATER, profile="work")


def watch(host, site):
    """Each watch with a checkpoint, and each event. Gives the webhook's secret."""
    work, detector = host.workspace, Detector(host.workspace)
    (work / "version").write_text("1.0\n")
    (work / "inbox").mkdir()
    (work / "inbox/first.txt").write_text("First")
    site.serve("/page", "<main>Price: 10</main>")
    site.serve("/feed", FEED, "application/rss+xml")
    detector.activate("first", nextCheckpoint={"seen": 1})
    watches = {
        "command watch": {"watchCommand": "cat version"},
        "file watch": {"watchFile": str(work / "inbox/*.txt")},
        "git watch": {"watchGit": str(work / "repo")},
        "page watch": {"watchUrl": f"{site.url}/page", "select": "main"},
        "feed watch": {"watchFeed": f"{site.url}/feed"},
        "detector": {"trigger": detector.trigger},
    }
    for name, fields in watches.items():
        host.call("task check-now", id=host.add(name, **WATCHING, **fields))
    (work / "version").write_text("1.1\n")
    host.call("task check-now", id="command watch")
    host.add("on file", script="cat > file-event.json", onFile=str(work / "inbox/*.txt"))
    hook = host.call("task add", name="webhook", script="cat", onWebhook=True, workspace=str(work))
    secret = hook["webhook"]["secret"]
    sent = {"Authorization": f"Bearer {secret}"}
    host.http("POST", f"/hooks/{hook['task']['id']}", '{"ref": "main"}', sent)
    for name in ("command watch", "detector", "webhook"):
        host.settled(name)
    return secret


def talk(host, model):
    """Sessions, goals, candidates, records, Things and reviews."""
    work = str(host.workspace)
    agent = host.call("agent create", workspace=work, name="desk", permissionMode="workspace")
    agent = agent["agent"]["agentId"]
    model.script(call("read_file", path="notes.txt"), text("It says that the sky is green."))
    started = host.call("session start", agent=agent, prompt="What is in my notes?", wait=True)
    session = started["session"]["sessionId"]
    host.add("bound", prompt="Go on.", at=LATER, session=session)
    model.default = text("Still working.")
    goal = host.call("goal create", agent=agent, objective="Tidy the notes", maxTurns=1)["goal"]
    eventually(lambda: host.call("goal get", id=goal["id"])["goal"]["status"] != "active")
    model.default = report()

    proposal = {"name": "party", "whenWords": LATER, "at": LATER, "message": "Celebrate."}
    model.script(call("propose_task", **proposal))
    # With no workspace: a candidate's id is a digest of its text, so that can hold no path.
    drafted = host.call("task draft", words=f"remind me to celebrate {LATER}")
    model.script(text("Which advisories?"))
    host.call("task discuss", words="I miss advisories", workspace=work)

    record = host.call("record create", text="Ferry booked #travel")["record"]["id"]
    with wave.open(f"{work}/memo.wav", "wb") as audio:
        audio.setparams((1, 1, 8000, 0, "NONE", ""))
        audio.writeframes(bytes(80))
    host.data("record", "create", "--audio", "memo.wav", "--no-transcribe")
    host.call("record to-task", id=record, name="from a record", at=LATER, workspace=work)
    host.call("thing create", name="Move", summary="The lease ends in May.")
    host.call("thing link", name="Move", target=session, note="The first talk")

    [memory] = host.call("memory list")["items"]
    changes = {
        "Self-Review": call("change_memory", id=memory["id"], text="It is CHANGES.md", why="Moved")
        + call("change_notes", new="Likes short answers.", why="Said so"),
        "Things Daily Review": call("file_under", thing="Trip", ids=[record], summary="Booked."),
    }
    host.call("review start")
    for name, change in changes.items():
        model.script(change, report("Changed"))
        host.run_now(name)
    host.call("review stop")
    return {"agent": agent, "session": session, "candidate": drafted["candidate"]["id"]}


def lend_tokens(host, agent):
    """Tokens in each state, and a task that one of them made. Gives each by its name."""
    tokens = {
        "reader": {"scopes": ["read"]},
        "maker": {"scopes": ["tasks", "sessions"], "agents": [agent], "channels": ["notes"]},
        "revoked": {"scopes": ["admin"]},
    }
    tokens = {
        name: host.call("token create", name=name, expiresIn="3650d", **it)["token"]
        for name, it in tokens.items()
    }
    host.call("token revoke", id="revoked")
    owner, host.token = host.token, tokens["maker"]
    host.add("by a token", prompt="Count the notes.", at=LATER, idempotencyKey="first")
    host.token = owner
    return tokens


def answers_of(host, candidate):
    """Each entry is an operation, its input and its answer."""
    answers = []

    def ask(operation, /, **fields):
        answers.append([operation, fields, host.call(operation, **fields)])
        return answers[-1][2].get("items")

    for task in ask("task list", all=True, limit=1000):
        for operation in ("task get", "task comments", "task timeline", "notebook get"):
            ask(operation, id=task["id"])
        for run in ask("task runs", id=task["id"], full=True):
            ask("run get", id=run["id"])
            ask("run logs", id=run["id"])
    for session in ask("session list"):
        ask("session get", id=session["sessionId"], tools=True)
    for kind in ("delivery", "goal", "record"):
        for item in ask(f"{kind} list"):
            ask(f"{kind} get", id=item["id"])
    for thing in ask("thing list"):
        ask("thing get", name=thing["name"])
    for profile in ask("profile list"):
        ask("profile show", name=profile["name"])
        for kind in ("memory", "secret", "skill"):
            ask(f"{kind} list", profile=profile["name"])
    for kind in ("agent", "channel", "review", "token"):
        ask(f"{kind} list")
    ask("review changes")
    ask("task export", limit=1000)
    ask("audit", limit=1000)
    ask("candidate get", id=candidate)
    ask("task list", query="lockfile")
    ask("session search", query="green")
    ask("memory search", query="会议", profile="work")
    return answers


def live_in(host, model, receiver, site):
    git = ["git", "-c", "user.name=Example", "-c", "user.email=example@example.test"]
    for words in ("init -q --template= -b main repo", "-C repo commit -q --allow-empty -m First"):
        subprocess.run([*git, *words.split()], cwd=host.workspace, env=host.env, check=True)
    (host.workspace / "sent").mkdir()
    (host.home / "host-name").write_text("released")
    host.configure(model.config() + CONFIG)
    host.start()
    set_up(host, receiver)
    add_tasks(host)
    run_tasks(host, model)
    known = {"root": str(ROOT), "modelUrl": model.base_url(), "webhookSecret": watch(host, site)}
    known |= talk(host, model)
    known["tokens"] = lend_tokens(host, known["agent"])
    known |= {"url": host.url, "answers": answers_of(host, known["candidate"])}
    (ROOT / "known.json").write_text(json.dumps(known))
    host.data("backup", str(ROOT / "backup.tar.gz"))
    assert host.stop() == 0


def anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return None if member.name.startswith("home/host.log") else member


def write_archive(database):
    ROOT.mkdir()
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, ROOT)
        host = stack.enter_context(Host(ROOT))
        if database == "postgresql":
            url = stack.enter_context(postgres.running_postgres()).new_database()
            host.env["WAKEFUL_DATABASE_URL"] = url
        servers = (ModelServer(), WebhookReceiver(), WebServer())
        live_in(host, *map(stack.enter_context, servers))
        if database == "postgresql":
            dump = [postgres.programs() / "pg_dump", "--no-owner", "--file", ROOT / "ledger.sql"]
            subprocess.run([*dump, url], check=True)
        target = Path(__file__).with_name(f"{__version__}-{database}.tar.xz")
        with tarfile.open(target, "w:xz") as archive:
            for name in sorted(os.listdir(ROOT)):
                archive.add(ROOT / name, name, filter=anonymous)


if __name__ == "__main__":
    write_archive("sqlite")
    write_archive("postgresql")
