import os
import sys

import pytest

from tests.support.namespaces import IP, Network


@pytest.fixture
def network():
    if sys.platform != "linux" or os.geteuid() != 0 or IP is None:
        why = "Network namespaces need Linux, root and `ip`. Install iproute2, and use sudo."
        pytest.fail(why) if os.environ.get("CI") else pytest.skip(why)
    with Network() as network:
        yield network
