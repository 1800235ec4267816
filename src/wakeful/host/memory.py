"""Giving back the memory that a burst of work leaves behind."""

import asyncio
import ctypes
import gc

import psutil

_EVERY = 30
_WORTH_IT = 2 * 2**20


async def keep_trimming() -> None:
    """glibc holds on to freed memory unless it is asked. Other C libraries need no asking."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    process = psutil.Process()
    trimmed_at = process.memory_info().rss
    while trim:
        await asyncio.sleep(_EVERY)
        if process.memory_info().rss > trimmed_at + _WORTH_IT:
            gc.collect()
            await asyncio.to_thread(trim, 0)
            trimmed_at = process.memory_info().rss
