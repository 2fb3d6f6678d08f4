"""Watches a stream without changing it."""

from collections.abc import AsyncIterator, Callable
from typing import Any

from typing_extensions import TypeVar

from streamkit.core.operator import Operator
from streamkit.operators.hooks import call

Item = TypeVar("Item", default=Any)  # Without the default, mypy lets no pipeline start with a tap.


def tap(function: Callable[[Any], object]) -> Operator[Item, Item]:
    """Call `function`, which may be async, with each item before it is passed on."""

    async def tapped(items: AsyncIterator[Item]) -> AsyncIterator[Item]:
        async for item in items:
            await call(function, item)
            yield item

    return Operator(tapped, "tap")
