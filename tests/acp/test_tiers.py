"""Wakeful's tools and the agent's model are reached however little the machine allows."""

import pytest

from tests.acp.test_sandboxed import KEY, post, shell
from tests.sandbox.test_kernel import TIERS
from tests.support.acp_agent import config
from tests.support.tiers import why_not
from wakeful.sandbox.kernel import landlock


def confine_as(monkeypatch, tier, abi):
    """As on a machine that allows only this tier, with this version of Landlock."""
    if reason := why_not(tier) or (abi > landlock.version() and "It needs a later kernel"):
        pytest.skip(reason)
    monkeypatch.setattr(landlock, "version", lambda: abi)
    monkeypatch.setattr("wakeful.sandbox.kernel.enclosure.find_tier", lambda: TIERS[tier])


@pytest.mark.parametrize("tier", TIERS)
def test_it_reports_and_reaches_its_model_on_the_oldest_kernel(
    rig, memory, model, monkeypatch, tier
):
    confine_as(monkeypatch, tier, 1)
    rig.configure(config(memory) + f'hosts = ["localhost:{model.port}"]\nkeys = ["MINE"]')
    run = rig.run(shell(post(rig, model, "$MINE")), env={"MINE": KEY}, network=False)
    assert run.outcome.result.summary == "Done"
    assert [it.key for it in model.requests] == [KEY]
