"""A repository's settings, as editors save them and people type them."""

import pytest

from wakeful.config.home import Home
from wakeful.sandbox.git_remotes import remotes_of


@pytest.mark.parametrize(
    "settings",
    [
        '\ufeff[remote "origin"]\r\n\turl = https://forge.example/x\r\n',
        '[remote "origin"]\n#url = https://old.example\nURL=https://forge.example;mine',
        '[remote "origin"] url = "https://me:a;b@forge.example/x" # mine',
    ],
)
def test_a_remote_is_read_as_git_reads_it(tmp_path, settings):
    (tmp_path / ".git").mkdir()
    (tmp_path / ".git/config").write_bytes(settings.encode())
    assert remotes_of(Home(str(tmp_path / "home")), str(tmp_path)).trusted == ["forge.example"]
