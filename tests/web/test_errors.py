"""An error is data, which each interface words for its own reader."""

import json
from pathlib import Path

import pytest

from tests.support.visitor import Visitor
from wakeful.client import Client
from wakeful.config.masking import Masker
from wakeful.domain.types import Problem
from wakeful.errors import (
    Option,
    WakefulError,
    bad_field,
    dump_message,
    load_error,
    load_message,
    msg,
)


def test_options_are_renamed_everywhere_but_in_a_command():
    inner = msg("Drop {flag}.", flag=Option("--jitter"))
    message = msg("Raise {--timeout}: `wakeful task update {--timeout}`. {fix}", fix=inner)
    assert message == "Raise --timeout: `wakeful task update --timeout`. Drop --jitter."
    assert message.worded(name_option=str.upper) == (
        "Raise --TIMEOUT: `wakeful task update --timeout`. Drop --JITTER."
    )


def test_data_given_by_name_is_no_parameter_of_the_message():
    error = WakefulError("x", "Not {json}", data={"line": 3})
    assert (error.message, error.data) == ("Not {json}", {"line": 3})


def test_an_error_is_the_same_after_json():
    why = msg("{n:,} is over {flag} in {path}.", n=1000, flag=Option("--grace"), path=Path("/a"))
    sent = json.loads(json.dumps(bad_field("too_many", "max_steps.0", why).dump()))
    error = load_error(sent)
    assert error.message == sent["error"] == "Bad max_steps.0: 1,000 is over --grace in /a."
    assert (error.code, error.field, error.dump()) == ("too_many", "maxSteps", sent)
    assert error.beside_field.worded(name_option=str.upper) == "1,000 is over --GRACE in /a."


def test_plain_text_is_never_read_as_a_template():
    error = WakefulError("failed", 'It said {"a": `{--b}`} {')
    assert error.message.worded(name_option=str.upper) == 'It said {"a": `{--b}`} {'
    assert load_error(error.dump()).message == error.message


def test_parameters_disclose_no_more_than_the_text():
    assert dump_message(msg("{a:.3}", a="abcdef", unused="x"))["params"] == {"a": "abc"}


@pytest.mark.parametrize("value", ["\ud800", float("nan"), Path("/a")])
def test_what_json_cannot_hold_leaves_only_the_text(value):
    assert dump_message(msg("No {value!r}.", value=value)) == {}


@pytest.mark.parametrize("data", [None, [], {}, {"template": "{a}", "params": {}}, {"option": "a"}])
def test_damaged_data_is_no_message(data):
    assert load_message(data) is None


def test_secrets_are_masked_in_parameters():
    mask = Masker(["hush\\hush", "key-1234"])
    masked = mask(msg("No: {why}", why=msg("{value!r} is wrong.", value="hush\\hush")))
    assert masked == "No: '[secret]' is wrong."
    kept = dump_message(Problem(code="wrong", message=masked).message)
    assert kept["params"]["why"]["params"] == {"value": "[secret]"}
    for message in (msg("key-{n}", n=1234), msg("{error}", error=OSError("key-1234"))):
        assert (mask(message), dump_message(mask(message))) == ("[secret]", {})


def test_the_client_gives_the_field_and_the_parameters(host):
    client = Client(home=host.home)
    with pytest.raises(WakefulError) as refused:
        client.task_add("t", script="true", max_executions=0)
    assert refused.value.field == "maxExecutions"
    with pytest.raises(WakefulError) as refused:
        client.task_get("nothing")
    assert "nothing" in refused.value.params.values()


def test_a_form_names_options_by_label_and_the_api_by_flag(host):
    fields = {"name": "t", "script": "true", "every": "1h", "cron": "0 8 * * *"}
    with pytest.raises(WakefulError, match="--every"):
        Client(home=host.home).task_add(**fields)
    refusal = Visitor(host).sign_in().post("/do/task/add", **fields).json
    assert "--" not in refusal["error"]
    assert refusal["options"]["every"] in refusal["error"]
