"""Who gets into the Task Center, and what they get."""

import re

import pytest

from tests.support.host import eventually
from tests.support.visitor import Visitor


@pytest.fixture
def owner(host):
    return Visitor(host).sign_in()


def holder(host, *scopes, **more):
    made = host.call("token create", scopes=scopes, **more)
    return Visitor(host).sign_in(made["token"]), made["info"]["id"]


def test_nothing_is_shown_or_done_without_signing_in(host):
    task, stranger = host.add(script="true"), Visitor(host)
    answer = stranger.get("/tasks?tag=a")
    assert (answer.status, answer.headers["Location"]) == (303, "/sign-in?next=%2Ftasks%3Ftag%3Da")
    assert stranger.get("/live").status == 303
    assert stranger.post("/do/task/delete", id=task).json["code"] == "unauthorized"
    assert "default-src 'none'" in stranger.get("/sign-in").headers["Content-Security-Policy"]
    assert host.task(task)


def test_a_link_survives_a_preview_and_is_no_cookie(host, owner):
    address, secret = host.data("open")["url"].split("#")
    assert address == f"{host.url}/sign-in"
    visitor = Visitor(host)
    assert visitor.get("/sign-in").headers["Set-Cookie"] is None
    visitor.cookie = f"{owner.cookie.partition('=')[0]}={secret}"
    assert visitor.get("/").status == 303
    visitor.cookie = ""
    cookie = visitor.post("/sign-in", link=secret).headers["Set-Cookie"]
    assert re.search("HttpOnly.*Max-Age=2592000.*SameSite=lax$", cookie)
    assert visitor.post("/sign-in", link=secret).json["code"] == "link_spent"
    stored = b"".join(file.read_bytes() for file in host.home.glob("[wh]*.*"))
    assert secret.encode() not in stored


def test_open_hands_its_link_to_the_browser(host):
    browser = host.workspace / "browser"
    browser.write_text('#!/bin/sh\nprintf %s "$1" > opened\n')
    browser.chmod(0o755)
    host.data("open", env={"BROWSER": str(browser)})
    assert "Use this link" in host.cli("open").stdout
    assert not (host.workspace / "opened").exists()
    said = host.cli("open", env={"BROWSER": str(browser)}).stdout
    assert (host.workspace / "opened").read_text() == said.split()[-1]


def test_a_cookie_is_no_token_and_changes_nothing_alone(host, owner):
    task, secret = host.add(script="true"), owner.cookie.partition("=")[2]
    assert host.http("GET", "/api/v1/status", None, {"Authorization": f"Bearer {secret}"})[0] == 401
    assert host.http("GET", "/api/v1/status", None, {"Cookie": owner.cookie})[0] == 401
    assert owner.key not in owner.get(f"/tasks/{task}").text
    assert owner.post("/do/task/delete", {"Wakeful-Key": None}, id=task).status == 401
    assert owner.post("/do/task/delete", {"Wakeful-Key": "x"}, id=task).json["success"] is False
    assert owner.post("/do/open").json["code"] == "route_not_found"
    assert host.task(task)


def test_a_cookie_alone_reads_nothing(host, owner):
    """A server on another port of this address is sent it."""
    run = host.run_once("Private", script="echo Private")
    stream = re.search(r'data-stream="/live(.*?)"', owner.get("/").text)[1]
    log = f"/runs/{run['id']}/log"
    for path in ("/", "/tasks", "/live", "/nowhere", log, f"{log}?key=", f"{log}{stream}"):
        assert "Private" in owner.get(log).text
        for key in (None, "", "x"):
            seen = owner.get(path, {"Wakeful-Key": key}).text
            assert not re.search(r"Private|Owner|key=\w{64}", seen), path
    owner.post("/sign-out", {"Wakeful-Key": None})
    assert owner.get("/").status == 200


@pytest.mark.parametrize("origin", [None, "null", "http://127.0.0.1:1", "https://other.example"])
def test_a_form_from_elsewhere_is_refused(host, owner, origin):
    for path in ("/do/pause", "/sign-out", "/sign-in"):
        assert owner.post(path, {"Origin": origin}).json["code"] == "origin_refused"
    assert host.call("status")["pauses"] == []


def test_only_our_names_are_answered_to(host, owner):
    names = ("localhost:1", "[::1]:1", "tasks.example", "127.0.0.1.other.example", "[")

    def statuses():
        return [owner.get("/", {"Host": name}).status for name in names]

    assert statuses() == [200, 200, 421, 421, 421]
    assert host.cli("open", "--public", "--json").json["code"] == "public_url_missing"
    host.configure('public_url = "https://tasks.example"')
    assert statuses() == [200, 200, 200, 421, 421]
    assert host.call("open", public=True)["url"].startswith("https://tasks.example/sign-in#")
    proxied = Visitor(host).post("/sign-in", {"Origin": "https://tasks.example"}, token=host.token)
    assert proxied.headers["Set-Cookie"].endswith("Secure")


def test_a_runs_token_gets_no_link_and_no_cookie(host):
    script = "env | grep ^WAKEFUL_.*TOKEN | cut -d= -f2 > t; mv t token; sleep 60"
    host.run_now(host.add(script=script), wait=False)
    eventually((host.workspace / "token").exists)
    token = (host.workspace / "token").read_text().strip()
    assert Visitor(host).post("/sign-in", token=token).json["code"] == "forbidden"
    assert host.http("POST", "/api/v1/open", "{}", {"Authorization": f"Bearer {token}"})[0] == 403


@pytest.mark.usefixtures("both_databases")
def test_a_revoked_token_ends_its_cookie_and_its_stream(host):
    reader, token = holder(host, "read")
    with reader.open("GET", "/live") as stream:
        assert stream.readline().startswith(b"retry")
        task = host.add(script="true")
        host.call("token revoke", id=token)
        heard = stream.read().decode()
    assert "signed-out" in heard
    assert task not in heard
    assert reader.get("/").status == 303


@pytest.mark.long
def test_a_sign_in_outlives_the_host_but_not_the_owners_token(new_host, owner):
    visitor = Visitor(new_host.start()).sign_in()
    assert visitor.cookie.partition("=")[0] != owner.cookie.partition("=")[0]
    leaver = Visitor(new_host).sign_in()
    leaver.post("/sign-out")
    new_host.stop()
    new_host.start()
    assert (visitor.get("/").status, leaver.get("/").status) == (200, 303)
    new_host.stop()
    (new_host.home / "token").unlink()
    new_host.start()
    assert visitor.get("/").status == 303


@pytest.mark.usefixtures("both_databases")
def test_a_reader_is_offered_no_action_and_cannot_take_one(host):
    run = host.run_once(script="exit 1")
    reader, _ = holder(host, "read")
    for path in ("/", "/tasks", f"/tasks/{run['taskId']}", f"/runs/{run['id']}"):
        answer = reader.get(path)
        assert (answer.status, re.findall(r"/do/[\w/-]+", answer.text)) == (200, [])
    assert reader.post("/do/task/stop", id=run["taskId"]).json["code"] == "forbidden"


@pytest.mark.usefixtures("both_databases")
def test_a_tied_token_is_offered_no_list_of_all_conversations(host):
    agent = host.call("agent create", workspace=str(host.workspace))["agent"]["agentId"]
    visitor, _ = holder(host, "sessions", agents=[agent])
    page = visitor.get("/agents").text
    assert f'href="/agents/{agent}"' in page
    assert 'href="/sessions"' not in page


@pytest.mark.parametrize("scope", ["tasks", "sessions", "records"])
@pytest.mark.usefixtures("both_databases")
def test_every_page_that_a_token_is_offered_opens(host, scope):
    host.run_once(script="echo Hello")
    visitor, _ = holder(host, scope)
    home = visitor.get("/")
    home = visitor.get(home.headers["Location"]) if home.status == 303 else home
    assert home.status == 200
    for path in set(re.findall(r'<a [^>]*href="(/[^"#]*)"', home.text)):
        assert visitor.get(path).status in (200, 303), path


@pytest.mark.usefixtures("both_databases")
def test_a_tied_token_sees_only_its_agents_tasks(host):
    other = host.run_once("not-theirs", script="echo Private; exit 1", tags=["private-tag"])
    host.run_once("not-theirs-either", script="echo Private", every="1h")
    (host.workspace.parent / "own").mkdir()
    own = str(host.workspace.parent / "own")
    agent = host.call("agent create", workspace=own)["agent"]["agentId"]
    host.run_once("theirs", script="echo Hello", workspace=own)
    visitor, _ = holder(host, "read", "tasks", agents=[agent])
    for path in ("/", "/tasks"):
        text = visitor.get(path).text
        assert ">theirs<" in text
        assert not re.search("not-theirs|Private|private-tag|Spent today", text)
    for path in (f"/tasks/{other['taskId']}", f"/runs/{other['id']}", f"/runs/{other['id']}/log"):
        assert visitor.get(path).status == 404


@pytest.mark.usefixtures("both_databases")
def test_a_change_is_audited_under_its_tokens_name(host):
    task, (visitor, token) = host.add(script="true"), holder(host, "tasks")
    assert visitor.post("/do/task/stop", id=task).json["success"]
    assert token in host.call("audit", subject=task)["items"][0]["actor"]


def test_one_refusal_stops_no_other_in_a_bulk_action(host, owner):
    tasks = [host.add(name, script="true") for name in "ab"]
    refusal = owner.post("/do/task/archive", _each=[tasks[0], "task_gone", tasks[1]]).json
    assert refusal["error"].startswith("2 of 3 done.")
    assert [host.task(it)["status"] for it in tasks] == ["archived"] * 2


def test_bad_addresses_and_forms_are_refused_with_their_reason(host, owner):
    task = host.add(script="true")
    paths = ["/nowhere", "/tasks/gone", "/runs/gone", "/static/../app.py", "/tasks?cursor=x"]
    assert [owner.get(path).status for path in paths] == [404, 404, 404, 404, 400]
    assert "is not a time" in owner.get(f"/tasks/{task}?at=soonish").text
    assert owner.get("/", {"Cookie": f"{owner.cookie}; wakeful_zone=../etc"}).status == 200
    assert owner.post("/do/task/update", id=task, every="often").json["field"] == "every"
    too_large = owner.post("/do/pause", {"Content-Length": str(3 << 20)})
    assert too_large.json["code"] == "request_too_large"


def test_a_long_log_shows_its_end_and_offers_the_whole(host, owner):
    run = host.run_once(script="seq 100000 140000 >&2")
    page = owner.get(f"/runs/{run['id']}")
    assert "140000" in page.text
    assert "Read it all" in page.text
    assert len(page.raw) < 100_000
    whole = "".join(entry["text"] for entry in host.log(run))
    assert owner.get(f"/runs/{run['id']}/log").text == whole
    assert host.call("run logs", id=run["id"], last=1)["items"] == host.log(run)[-1:]
