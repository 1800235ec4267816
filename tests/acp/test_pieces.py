from tests.support.acp_agent import say, script


def test_only_a_person_is_shown_the_reply_as_it_comes(rig):
    assert "".join(rig.run(script(say("Built")), attended=True, reports=False).pieces) == "Built"
    assert rig.run(script(say("Built")), reports=False).pieces == []
