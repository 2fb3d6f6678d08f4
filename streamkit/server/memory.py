"""Times the collector's full passes, and gives memory back after a crowd has left."""

import asyncio
import ctypes
import gc
import sys
from collections.abc import Callable

_SECONDS = 5
_NEVER = 2**30
_TWO_FREE_LISTS = 512


async def manage_memory(is_idle: Callable[[], bool]) -> None:
    """Left alone, full passes come while a large request is read, just when they stall streams the longest.

    An idle process allocates nothing, so neither the collector nor the allocators would run at all.
    """
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, _NEVER)
    try:
        while True:
            is_due = gc.get_count()[2] > old
            await asyncio.sleep(_SECONDS)  # By then, the work that made it due is over.
            if is_due or is_idle():
                gc.collect()  # Requests that were cut off leave cycles.
            if is_idle():
                await _unpin_arenas()
                if trim:
                    trim(0)
    finally:
        gc.set_threshold(young, middle, old)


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
