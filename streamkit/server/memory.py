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
            # Each stale name in the interpreter's cache of methods can pin a megabyte.
            if sys.version_info >= (3, 13):
                sys._clear_internal_caches()
            else:
                sys._clear_type_cache()
            if trim:
                trim(0)
