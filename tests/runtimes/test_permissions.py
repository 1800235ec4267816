"""Permission modes."""

import pytest

from tests.support.model_server import call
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
        ({"permission_mode": "workspace"}, "permission_mode_unsupported"),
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
