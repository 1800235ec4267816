"""An MCP server runs outside the sandbox, where no proxy could swap a placeholder."""

import json
import sys

import pytest

from tests.support import echo_mcp
from tests.support.model_server import call


@pytest.mark.long
def test_a_server_gets_a_bound_secrets_value(host, model, act, tmp_path):
    seen = tmp_path / "seen"
    line = f'echo "$WORD" > {seen}; exec {sys.executable} -I -S {echo_mcp.__file__}'
    host.configure(f'{model.config()}[mcp.echo]\ncommand = "sh"\nargs = {json.dumps(["-c", line])}')
    host.call("secret set", name="WORD", value="open-sesame", onlyAt=["api.test"])
    [told] = act(
        call("shell", command='test "$WORD" != open-sesame'), mcp=["echo"], secrets=["WORD"]
    )
    assert "status 0" in told
    assert seen.read_text() == "open-sesame\n"
