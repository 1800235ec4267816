import sys

import pytest

from scripts import generate


@pytest.mark.parametrize("name", generate.FILES)
def test_it_is_current(name):
    if name == "docs/cli.md" and sys.version_info >= (3, 13):
        pytest.skip("argparse lays out help differently")
    assert (generate.ROOT / name).read_text() == generate.FILES[name](), "Run `make generate`."
