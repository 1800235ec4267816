"""The child that talks to models. Only it may import pydantic-ai and the providers' SDKs."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_gc() -> Iterator[None]:
    """Load SDKs with the collector off. Their objects last as long as the worker does."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
