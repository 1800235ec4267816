"""The moments at which a newcomer would be left in doubt."""

import pytest

from tests.support.host import COMMANDS
from tests.support.visitor import Visitor
from tests.support.web_server import WebServer
from wakeful.cli.parser import find_command, leaf_parser, overview
from wakeful.cli.table import UsageError

LATER = {"every": "1h", "startAt": "2099-01-01T00:00Z"}


@pytest.mark.long
def test_a_watch_that_cannot_see_is_failing_everywhere_until_it_can(host):
    with WebServer() as site:
        url = site.serve("/pricing", status=503)
        task = host.add("pricing", message="It changed", watchUrl=url, **LATER)
        host.run_now(task)
        host.cli("task", "check-now", task)
        assert "check failed" in host.cli("task", "list", "--failing").stdout
        assert "pricing: Its check fails" in host.cli("task", "overview").stdout
        assert "1: wakeful task overview" in host.cli("status").stdout
        home = Visitor(host).sign_in().get("/").text
        assert "1 thing needs you" in home
        assert "HTTP 503" in home

        site.serve("/pricing", "Pro $20")
        host.call("task check-now", id=task)
    assert host.call("status")["failing"] == 0
    assert host.cli("task", "list", "--failing").stdout == "No task matches.\n"


def test_a_task_whose_run_and_check_both_fail_is_counted_once(host):
    task = host.add(script="false", watchCommand="false", **LATER)
    host.run_now(task)
    host.cli("task", "check-now", task)
    assert host.task(task)["triggerState"]["lastError"]
    assert host.call("task overview")["counts"]["failing"] == 1
    assert ", failure: Exit status 1" in host.cli("task", "get", task).stdout


def test_a_second_task_of_the_same_name_is_pointed_out(host):
    first = host.add("brief", script="true")
    second = host.call("task add", name="brief", script="true")
    assert f"wakeful task delete {first}" in second["receipt"]["warnings"][-1]
    renamed = host.call("task update", id=second["task"]["id"], name="other")
    assert renamed["receipt"]["warnings"] == []


def test_addresses_for_others_are_the_public_one(host):
    host.configure('public_url = "https://wakeful.example"')
    added = host.call("task add", name="hook", script="true", onWebhook=True)
    assert added["webhook"]["url"] == f"https://wakeful.example/hooks/{added['task']['id']}"
    handover = host.call("token create", scopes=["read"])["handover"]
    assert "WAKEFUL_URL=https://wakeful.example" in handover


def test_apply_names_the_yaml_files_that_it_passes_over(host):
    (host.workspace / "brief.md").write_text("---\nmessage: Hello\n---\n")
    (host.workspace / "backup.yaml").write_text("script: ./backup.sh\n")
    assert host.cli("apply", ".").stdout.count("warning: Passed over backup.yaml") == 1
    assert "backup.yaml" in host.call("apply", path=str(host.workspace))["warnings"][0]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *(("task show", "task get"), ("task edit", "task update"), ("task pause", "task stop")),
        *(("task logs", "task runs"), ("agent get", "agent show"), ("host status", "status")),
    ],
)
def test_another_word_for_a_command_leads_to_it(typed, meant):
    with pytest.raises(UsageError, match=f"Did you mean `wakeful {meant}`\\?"):
        find_command(typed.split(), COMMANDS)


def test_long_help_is_under_headings():
    listed = overview("", COMMANDS)
    assert all(listed.count(f"\n  {name.split()[0]} ") == 1 for name in COMMANDS)
    assert "getting started:\n  init " in listed
    assert "results:\n  --deliver " in leaf_parser(COMMANDS["task add"]).format_help()
