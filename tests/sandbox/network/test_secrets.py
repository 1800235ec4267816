"""Bound secrets on a real host."""

import subprocess

import pytest

from tests.support.host import Refused
from tests.support.model_server import call
from tests.support.stand_ins import forge
from tests.support.web_server import WebServer
from wakeful.domain.secret_hosts import Binding
from wakeful.errors import WakefulError

VALUE = "ghp_" + "R3alValu3" * 4
# The value would be masked, and its reverse is not.
SHOW = "printenv %s | rev"
SHOWN = VALUE[::-1]


def hosts_of(host, **where):
    return {it["name"]: it["onlyAt"] for it in host.call("secret list", **where)["items"]}


def test_hosts_are_set_kept_changed_and_taken_away(host):
    typed = ("--only-at", "https://API.Example.com/v1", "--only-at", "a.test:8443, b.test")
    said = host.cli("secret", "set", "KEY", *typed, input="first-value\n").stdout
    assert "only at api.example.com, a.test:8443, b.test" in said
    host.call("secret set", name="KEY", value="second-value")
    assert "KEY  only at api.example.com, a.test:8443, b.test" in host.cli("secret", "list").stdout
    host.data("secret", "set", "KEY", "--only-at", "c.test")
    assert hosts_of(host) == {"KEY": ["c.test"]}
    host.call("secret set", name="KEY", readable=True)
    assert hosts_of(host) == {"KEY": []}
    assert (host.home / "secrets/KEY").read_text() == "second-value"
    host.call("secret delete", name="KEY")
    assert list((host.home / "secrets").iterdir()) == []


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"onlyAt": ["*"]}, "host_invalid"),
        ({"onlyAt": []}, "host_invalid"),
        ({"onlyAt": ["not/a:host!", "$(x)"]}, "host_invalid"),
        ({"onlyAt": ["b.test"], "readable": True}, "secret_invalid"),
        ({"value": "two\nlines"}, "secret_invalid"),
        ({"value": ""}, "secret_invalid"),
        ({"name": "UNSET", "value": "", "onlyAt": ["b.test"]}, "secret_invalid"),
    ],
)
def test_a_bad_binding_changes_nothing(host, fields, code):
    host.call("secret set", name="KEY", value="first-value", onlyAt=["a.test"])
    with pytest.raises(Refused, match=code):
        host.call("secret set", **{"name": "KEY", "value": "second-value"} | fields)
    assert hosts_of(host) == {"KEY": ["a.test"]}
    assert (host.home / "secrets/KEY").read_text() == "first-value"


def test_known_tokens_are_bound_by_value_or_else_by_name(host):
    stored = {
        "DEPLOY": VALUE,
        "OPENAI_API_KEY": "sk-or-v1-" + "0a" * 32,
        "GEMINI_API_KEY": "made-up-key",
        "MAPS_KEY": "AIza" + "0a" * 17,
        "MODEL": "hf_transformers_small_english",
        "HUB": "hf_" + "oNlYlEtTeRs" * 3 + "x",
        "ROTATED": "xoxe.xoxb-1-" + "0A" * 20,
        "NPM_TOKEN": "test",
    }
    for name, value in stored.items():
        host.call("secret set", name=name, value=value)
    assert {name: hosts[:1] for name, hosts in hosts_of(host).items()} == {
        "DEPLOY": ["github.com"],
        "OPENAI_API_KEY": ["openrouter.ai"],
        "GEMINI_API_KEY": ["generativelanguage.googleapis.com"],
        "MAPS_KEY": [],
        "MODEL": [],
        "HUB": ["huggingface.co"],
        "ROTATED": ["slack.com"],
        "NPM_TOKEN": [],
    }


def test_a_profile_has_bindings_of_its_own_which_go_with_it(host):
    host.call("profile create", name="work")
    host.call("secret set", name="KEY", value="a-value", profile="work", onlyAt=["a.test"])
    host.call("secret set", name="KEY", value="a-value")
    assert (hosts_of(host), hosts_of(host, profile="work")) == ({"KEY": []}, {"KEY": ["a.test"]})
    host.call("profile delete", name="work")
    assert list((host.home / "secrets").glob("profile.work/*")) == []


def test_an_agent_pushes_with_a_token_that_it_cannot_read(host, act, tmp_path):
    subprocess.run(["git", "init", "-q", "--bare", tmp_path / "app.git"], check=True)
    with forge(tmp_path, VALUE) as port:
        host.call("secret set", name="GITHUB_TOKEN", value=VALUE, onlyAt=[f"127.0.0.1:{port}"])
        push = (
            "git init -qb main && git -c user.name=A -c user.email=a@a.test commit -qm First "
            f"--allow-empty && git push http://127.0.0.1:{port}/app.git main && env | rev"
        )
        [output] = act(call("shell", command=push), secrets=["GITHUB_TOKEN"])
    assert (tmp_path / "app.git/refs/heads/main").exists(), output
    assert "_phg=NEKOT_BUHTIG" in output
    assert SHOWN not in output


@pytest.mark.long
def test_a_known_token_in_an_env_file_is_bound_too(host, act, tmp_path):
    (file := tmp_path / "task.env").write_text(f"DEPLOY={VALUE}\nGH_HOST=git.corp.test\n")
    [output] = act(call("shell", command=SHOW % "DEPLOY"), envFile=str(file))
    assert "_phg" in output
    assert SHOWN not in output
    added = host.call("task add", name="t", prompt="Go", envFile=str(file), workspace=str(tmp_path))
    assert "GH_HOST names another server" in str(added["receipt"]["warnings"])


@pytest.mark.long
def test_advice_names_the_profile_and_says_how_a_token_leaves_its_env_file(host, act, tmp_path):
    host.call("profile create", name="work")
    host.call("secret set", name="KEY", value="a-value", profile="work", onlyAt=["a.test"])
    (file := tmp_path / "task.env").write_text(f"DEPLOY={VALUE}\n")
    choices = {"secrets": ["KEY"], "profile": "work"}
    [said] = act(call("shell", command="echo 401 Unauthorized"), envFile=str(file), **choices)
    assert "set KEY --profile work --only-at HOST`, or --readable." in said
    assert "set DEPLOY --profile work --only-at HOST`, or --readable, and then give" in said
    run = host.run_once("full", prompt="Go", permissionMode="full", **choices)
    assert "set KEY --profile work --readable" in run["error"]["message"]
    for task in host.call("task list", all=True)["items"]:  # Other tests share this host.
        host.call("task delete", id=task["id"])
    host.call("profile delete", name="work")


def test_the_owners_own_programs_get_the_value(host):
    host.call("secret set", name="KEY", value=VALUE, onlyAt=["a.test"])
    assert host.run_once(script=SHOW % "KEY", secrets=["KEY"])["output"].strip() == SHOWN
    task = host.add("w", prompt="Go", secrets=["KEY"], every="1h", watchCommand=SHOW % "KEY")
    assert SHOWN in str(host.call("task trigger test", id=task))


@pytest.mark.long
def test_a_full_agent_is_blocked_only_by_a_binding_that_the_owner_chose(host, act):
    host.call("secret set", name="KEY", value=VALUE)
    choices = {"secrets": ["KEY"], "permissionMode": "full"}
    assert SHOWN in act(call("shell", command=SHOW % "KEY"), **choices)[0]
    host.call("secret set", name="KEY", onlyAt=["github.com"])
    run = host.run_once(prompt="Go", **choices)
    assert (run["status"], run["error"]["code"]) == ("blocked", "secret_bound")


@pytest.mark.long
def test_a_watch_sends_it_only_to_its_hosts(host):
    host.call("secret set", name="KEY", value=VALUE, onlyAt=["a.test"])
    with WebServer() as site:
        url = site.serve("/", "Hello")
        task = host.add(script="true", every="1h", watchUrl=url, watchHeader=["Key: ${KEY}"])
        with pytest.raises(Refused, match="secret_bound"):
            host.call("task trigger test", id=task)
        assert site.visits == []
        host.call("secret set", name="KEY", onlyAt=[site.url])
        host.call("task trigger test", id=task)
        assert site.visits[0].headers["Key"] == VALUE


@pytest.mark.long
def test_a_provider_and_an_mcp_server_get_it_only_at_its_hosts(host, model):
    host.call("secret set", name="KEY", value=VALUE, onlyAt=["a.test"])
    with WebServer() as site:
        header = 'headers = { Key = "${KEY}" }'
        host.configure(
            f'{model.config()}\n[providers.own]\nbase_url = "{site.url}"\napi_key_env = "KEY"\n'
            f'[mcp.own]\nurl = "{site.url}"\n{header}\n'
        )
        for name, choice in {
            "provider own": {"model": "own:x"},
            "server own": {"mcp": ["own"]},
        }.items():
            error = host.run_once(name, prompt="Go", **choice)["error"]
            assert error["code"] == "secret_bound"
            assert f"{name} would send KEY to 127.0.0.1" in error["message"]


@pytest.mark.parametrize("url", ["http://a.test/", "https://a.test.b.test/", f"https://[{VALUE}"])
def test_an_address_that_only_resembles_its_host_is_refused(url):
    binding = Binding(("a.test",))
    binding.require("KEY", "https://A.test./", "It")
    with pytest.raises(WakefulError) as refusal:
        binding.require("KEY", url, "It")
    assert (refusal.value.code, VALUE in refusal.value.message) == ("secret_bound", False)
