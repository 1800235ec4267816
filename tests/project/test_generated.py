import sys

import pytest

from scripts import generate


def test_the_command_table_is_current():
    assert generate.TABLE.read_text() == generate.command_table(), "Run `make generate`."


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="argparse lays out help differently")
def test_the_command_reference_is_current():
    assert generate.REFERENCE.read_text() == generate.reference(), "Run `make generate`."
