"""Gives memory back after a crowd has left."""

import asyncio
import ctypes
import gc
import sys
from collections.abc import Callable

_SECONDS = 5
_TWO_FREE_LISTS = 512


async def release_when_idle(is_idle: Callable[[], bool]) -> None:
    """An idle process allocates nothing, so neither the collector nor the allocators would run."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
    while True:
        await asyncio.sleep(_SECONDS)
        if is_idle():
            gc.collect()  # Requests that were cut off leave cycles.
            await _unpin_arenas()
            if trim:
                trim(0)


async def _unpin_arenas() -> None:
    """Python keeps each megabyte in which one object survives, even one in a cache or a free list."""
    if sys.version_info >= (3, 13):
        sys._clear_internal_caches()
    else:
        sys._clear_type_cache()
    # These empty the event loop's free lists. The last ones made lie side by side, and refill them first.
    loop = asyncio.get_running_loop()
    held = [(loop.call_soon(int), loop.call_later(0.001, int)) for _ in range(_TWO_FREE_LISTS)]
    await asyncio.sleep(0.01)
    held.clear()
