"""Calls the functions that users hand to stages."""

import inspect
from collections.abc import Callable
from typing import Any


async def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """The result of a function that may or may not be async."""
    result = function(*arguments)
    return await result if inspect.isawaitable(result) else result
