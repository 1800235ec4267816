"""What keeps a listener going, and what ends it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

log = logging.getLogger(__name__)


@asynccontextmanager
async def together() -> AsyncIterator[asyncio.TaskGroup]:
    """The first task to fail ends them all, with its own error, which the host can explain."""
    try:
        async with asyncio.TaskGroup() as tasks:
            yield tasks
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


@contextmanager
def unless_unreadable() -> Iterator[None]:
    """One odd message would otherwise end the listener at each repeat and each catch-up."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        # The error's own text may hold the message's.
        log.warning("Something from the service could not be read (%s).", type(error).__name__)
