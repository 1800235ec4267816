"""Changing the model, providers and settings of a running host."""

import pytest

from tests.support.host import Refused
from tests.support.model_server import error

KEY = "sk-a-key-for-the-test"


@pytest.mark.long
def test_a_model_is_saved_only_once_it_answers_and_its_key_stays_where_it_was_put(host, model):
    mine = "# Mine\nmax_concurrent_runs = 2  # A small machine\n"
    host.configure(mine)
    config = host.home / "config.toml"
    choice = {"model": "local:small", "baseUrl": model.base_url(), "key": f"{KEY}\n"}
    model.script(error(401, f"Bad key {KEY}"))
    with pytest.raises(Refused, match="Nothing was saved") as refused:
        host.call("model set", **choice)
    assert KEY not in refused.value.message
    assert (config.read_text(), host.call("secret list")["items"]) == (mine, [])

    assert host.call("model set", **choice)["settings"]["model"] == "local:small"
    assert config.read_text().startswith(mine)
    assert "local:small answered" in host.cli("model", "try").stdout
    assert model.requests[-1].key == KEY
    shown = host.cli("settings", "show").stdout
    assert "LOCAL_API_KEY (set)" in shown
    assert KEY not in shown + config.read_text()

    with pytest.raises(Refused, match="key_required"):
        host.call("provider set", name="local", baseUrl=model.base_url() + "/elsewhere")
    with pytest.raises(Refused, match="provider_in_use"):
        host.call("provider delete", name="local")
    host.call("provider set", name="spare", baseUrl=model.base_url())
    host.call("provider delete", name="spare")
    assert "spare" not in config.read_text()


def test_settings_are_checked_and_an_overriding_variable_is_named(new_host):
    new_host.env["WAKEFUL_PUBLIC_URL"] = "https://set.example.com"
    new_host.configure('[providers.local]\nbase_url = "http://127.0.0.1:1/v1"\n')
    host = new_host.start()
    for bad in ({"alertChannel": "nobody"}, {"publicUrl": "https://example.com/path"}, {}):
        with pytest.raises(Refused):
            host.call("settings update", **bad)
    said = host.call("settings update", publicUrl="HTTPS://Example.com/", defaultDeliver=["none"])
    assert said["warnings"] == ["WAKEFUL_PUBLIC_URL is set, and overrides this."]
    assert said["settings"]["overridden"] == {"publicUrl": "WAKEFUL_PUBLIC_URL"}
    assert said["settings"]["defaultDeliver"] == []
    assert 'public_url = "https://example.com"' in (host.home / "config.toml").read_text()
    cleared = host.call("settings update", clear=["default-deliver"])
    assert cleared["settings"]["defaultDeliver"] is None
