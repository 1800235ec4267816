"""Permission modes."""

import pytest

from tests.support.model_server import call
from wakeful.engine.preparing import confinement
from wakeful.errors import WakefulError


def test_read_only_withholds_what_can_write(rig, model, tmp_path):
    model.script(call("shell", command="touch ran"))
    rig.run(permission_mode="read-only")
    rig.run(permission_mode="full")
    withheld = set(model.requests[-1].tools) - set(model.requests[0].tools)
    assert withheld == {"write_file", "edit_file", "shell"}
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("choices", "code"),
    [
        ({"permission_mode": "full", "network": False}, "permission_mode_conflict"),
        ({"permission_mode": "read-only", "allow_write": ["/srv"]}, "permission_mode_conflict"),
        ({"network": False, "tools": ["fetch"]}, "permission_mode_conflict"),
        ({"permission_mode": "read-only", "tools": ["fetch", "shell"]}, "permission_mode_conflict"),
    ],
)
def test_a_mode_that_cannot_be_kept_is_refused_on_every_path(rig, choices, code):
    with pytest.raises(WakefulError) as refusal:
        rig.runtime.vet(rig.spec(**choices))
    assert refusal.value.code == code
    assert [problem.code for problem in rig.runtime.check(rig.spec(**choices))] == [code]
    assert rig.run(**choices).ending == f"blocked {code}"


def test_names_of_the_hosts_tools_are_passed_over(rig, model):
    assert rig.run(tools=["wakeful", "fetch"]).ending == "completed"
    assert model.requests[0].tools == ["fetch", "report_result"]


def test_with_no_sandbox_the_shell_is_withheld_and_file_tools_keep_in(
    rig, model, use, tmp_path, monkeypatch
):
    monkeypatch.setattr("wakeful.sandbox._lack", lambda: "Get a later kernel")
    assert "--allow-write" in use(call("write_file", path="../outside", content="x"))
    assert "--allow-read" in use(call("read_file", path=rig.home.config))
    assert "Wrote" in use(call("write_file", path="inside", content="x"))
    assert "shell" not in model.requests[0].tools
    [warning] = confinement.warnings(rig.spec())
    assert "shell is withheld" in warning
    assert "Get a later kernel, or choose --permission-mode full" in warning
    assert [it.code for it in confinement.problems(rig.spec(verify="true"))] == [
        "sandbox_unavailable"
    ]
