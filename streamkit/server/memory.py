"""Gives memory back after a crowd has left."""

import asyncio
import ctypes
import gc
import sys
from collections.abc import Callable

_SECONDS = 5


async def release_when_idle(is_idle: Callable[[], bool]) -> None:
    """An idle process allocates nothing, so neither the collector nor the allocators would run."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
    while True:
        await asyncio.sleep(_SECONDS)
        if is_idle():
            gc.collect()  # Requests that were cut off leave cycles.
            # The interpreter's cache of method names pins a megabyte for each stale one.
            getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
            if trim:
                trim(0)
