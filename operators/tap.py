"""Watches a stream without changing it."""

from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar

from streamkit.core.operator import configurable
from streamkit.operators.hooks import call

Item = TypeVar("Item")


@configurable
async def tap(items: AsyncIterator[Item], function: Callable[[Any], object]) -> AsyncIterator[Item]:
    """Call `function`, which may be async, with each item before it is passed on."""
    async for item in items:
        await call(function, item)
        yield item
