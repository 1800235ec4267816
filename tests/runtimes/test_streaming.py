"""A reply to a person is heard as it comes. Any other is asked for whole."""

from tests.support.model_server import Drop, Raw, Trickle, call, error, text


def chat(rig):
    return rig.run(reports=False, attended=True)


def test_every_api_streams_its_text_calls_and_usage(rig, model, api, tmp_path):
    (tmp_path / "a.txt").write_text("Inside")
    model.script(text("Looking. ") + call("read_file", path="a.txt"), text("It says Inside."))
    run = chat(rig)
    assert (run.outcome.output, "".join(run.pieces)) == (
        "It says Inside.",
        "Looking. It says Inside.",
    )
    assert "Inside" in model.requests[-1].tool_results[0]
    assert (run.usage.input_tokens, run.usage.output_tokens) == (200, 20)


def test_an_unattended_run_does_not_stream(rig, model):
    model.script(text("Done"))
    assert rig.run(reports=False).pieces == []
    assert not model.requests[0].body.get("stream")


def test_a_stream_that_breaks_off_is_no_answer(rig, model):
    model.script(broken := Trickle("Half a", Drop()), text("Whole."))
    broken.release()
    run = chat(rig)
    assert run.said("assistant") == ["Whole."]
    assert "did not finish its reply" in run.said("note")[0]


def test_a_server_that_refuses_to_stream_is_asked_plainly(rig, model):
    model.script(error(400, "You must be verified to stream this model"), text("Hello."))
    assert chat(rig).outcome.output == "Hello."
    assert [bool(it.body.get("stream")) for it in model.requests] == [True, False]


def test_so_is_one_that_ignores_the_wish(rig, model, api):
    model.script(Raw(200, {"choices": [{"message": {"content": "Hello."}}]}), text("Hello."))
    assert chat(rig).outcome.output == "Hello."
