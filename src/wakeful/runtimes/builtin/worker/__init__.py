"""The child that talks to models. Only it may import pydantic-ai and the providers' SDKs."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# httpx does without its command line if that cannot be imported, which spares loading rich.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]


@contextmanager
def without_gc() -> Iterator[None]:
    """Load SDKs with the collector off. Their objects last as long as the worker does."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
