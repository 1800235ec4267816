from datetime import timedelta

import pytest

from wakeful.config.settings import LiveSettings
from wakeful.errors import WakefulError


@pytest.fixture
def config(tmp_path):
    return tmp_path / "config.toml"


def test_a_file_saved_on_windows_reads_the_same(config):
    config.write_bytes(b'\xef\xbb\xbf\r\nmodel = "ollama:x"\r\n\r\nmin_interval = "1M"\r\n')
    settings = LiveSettings(str(config)).get()
    assert (settings.model, settings.min_interval) == ("ollama:x", timedelta(minutes=1))


def test_the_environment_overrides_the_file(config, monkeypatch):
    config.write_text('max_concurrent_runs = 2\noffline_wait = "1m"')
    monkeypatch.setenv("WAKEFUL_MAX_CONCURRENT_RUNS", "3")
    monkeypatch.setenv("WAKEFUL_OFFLINE_WAIT", "9s")
    settings = LiveSettings(str(config)).get()
    assert (settings.max_concurrent_runs, settings.offline_wait.seconds) == (3, 9)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("max_concurent_runs = 2", "Did you mean max_concurrent_runs"),
        ('Model = "a:b"', "Did you mean model"),
        ('[providers.x]\nbase_ur = "http://x"', "providers.x.base_ur is not a setting"),
        ('[providers.x]\nmin_interval = "1s"', "Move it above"),
        ("offline_wait = 5", "not a duration"),
        ('model = "gpt"', "provider:model"),
        ("max_concurrent_runs = 0", "max_concurrent_runs"),
        ("model = ", "line 1|end of document"),
    ],
)
def test_a_bad_setting_is_refused_with_its_cause(config, text, cause):
    config.write_text(text)
    with pytest.raises(WakefulError, match=cause) as refused:
        LiveSettings(str(config))
    assert refused.value.code == "config_invalid"


def test_a_refusal_does_not_repeat_a_password(config):
    config.write_text('database_url = "mysql://me:hunter22@db/x"')
    with pytest.raises(WakefulError, match="database_url") as refused:
        LiveSettings(str(config))
    assert "hunter22" not in refused.value.message


def test_edits_apply_at_once_and_a_bad_one_is_reported_but_not_applied(config):
    live = LiveSettings(str(config))
    config.write_text('model = "ollama:a"')
    assert live.get().model == "ollama:a"
    config.write_text('modle = "ollama:bb"')
    assert live.get().model == "ollama:a"
    assert "modle" in live.warnings()[0]
