"""Schemathesis sends every route valid and invalid requests, and none may end in a 5xx.

Nothing that it makes up is executed, fetched or used as a path. The host is paused, has no model,
and has a scratch HOME; `disarm` and `LEFT_OUT` see to the rest.
"""

import os
import re

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis.strategies import just
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error

pytestmark = pytest.mark.long

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "6"))
LEFT_OUT = {
    *("task_run_now", "run_retry", "task_check_now", "task_trigger_test"),  # They ignore a pause.
    *("task_draft", "task_discuss", "task_confirm"),  # They ask a model, or read commands in text.
    *("apply", "template_use"),  # They take paths, and addresses to watch.
    "channel_test",  # It sends.
    "import",  # Its jobs may hold any choice: commands, paths and addresses.
    *("model_set", "model_try", "provider_set", "settings_update"),  # They take addresses.
    "runtime_describe",  # It starts a program.
    *("device_invite", "device_add", "device_update"),  # They open a port, or take an address.
    "events",  # It never ends.
}
DROPPED = re.compile(
    r"script|runtime|verify|trigger|watch.*|mcp|worktree"  # Commands, and addresses to watch.
    r"|(fallback_?)?model|deliver|review_?via"  # Services to contact.
    r"|origin|on_?file|env_?file|audio"  # Paths.
    r"|wait|follow",
    re.IGNORECASE,
)


def disarm(fields, operation, host):
    scratch = str(host.workspace)
    pinned = {"workspace": scratch, "folder": scratch, "url": f"file://{scratch}/sent"}
    fields = {key: pinned.get(key, it) for key, it in fields.items() if not DROPPED.fullmatch(key)}
    if operation in ("pause", "resume"):
        fields["tag"] = "fuzz"  # The pause of all tasks must stay.
    for key in ("profile", "name") if operation.startswith(("profile", "skill")) else ("profile",):
        if isinstance(fields.get(key), str):
            fields[key] = re.sub(r"[./~]", "", fields[key])  # These name folders in the home.
    return fields


def real_ids(host):
    """By the first word of the operations that take them."""
    task = host.add("seed", prompt="Hello", every="1h")
    agent = host.call("agent create", workspace=str(host.workspace))["agent"]["agentId"]
    run = host.call("session start", agent=agent, prompt="Hello", wait=True)["run"]
    return {
        "task": task,
        "notebook": task,
        "agent": agent,
        "run": run["id"],
        "session": run["sessionId"],
        "record": host.call("record create", text="A note")["record"]["id"],
        "memory": host.call("memory add", text="A fact")["memory"]["id"],
    }


def test_no_request_ends_in_a_server_error(new_host):
    host = new_host.start()
    host.call("pause")
    ids, answered = real_ids(host), set()
    schema = schemathesis.openapi.from_url(f"{host.url}/openapi.json")
    operations = {
        it.ok().definition.raw["operationId"]: it.ok() for it in schema.get_all_operations()
    }
    assert operations.keys() >= LEFT_OUT

    def send(name, case):
        part = "query" if case.method == "GET" else "body"
        if isinstance(fields := getattr(case, part), dict):
            # A made-up id finds nothing, so about half are swapped for one that exists.
            if "id" in fields and len(str(fields["id"])) % 2 == 0 and "delete" not in name:
                fields = fields | {"id": ids.get(name.partition("_")[0], "")}
            setattr(case, part, disarm(fields, name, host))
        elif isinstance(fields, bytes) or hasattr(fields, "data"):
            case.body = b"{"  # Raw bytes cannot be disarmed.
        response = case.call(headers={"Authorization": f"Bearer {host.token}"})
        case.validate_response(response, checks=[not_a_server_error])
        if response.status_code == 200:
            answered.add(name)

    for name in [name for name in operations if name not in LEFT_OUT]:
        valid, invalid = (operations[name].as_strategy(generation_mode=it) for it in GenerationMode)
        bounded = settings(
            max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
        )
        cases = valid if name in ("status", "operations") else valid | invalid
        bounded(given(just(name), cases)(send))()

    assert len(answered) > len(operations) / 3, "The requests no longer get past the door."
