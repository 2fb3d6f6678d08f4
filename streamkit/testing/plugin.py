"""The pytest plugin."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any

import pytest

from streamkit.models.model import Model
from streamkit.testing.server import serving

try:
    from pytest_asyncio import fixture  # In its strict mode, it runs only its own async fixtures.
except ImportError:
    fixture = pytest.fixture  # type: ignore[assignment]


@fixture
async def serve_models() -> AsyncIterator[Callable[..., Awaitable[str]]]:
    """`url = await serve_models(*models, config=None, **settings)` serves until the test ends."""
    async with AsyncExitStack() as stack:

        async def start(*models: Model, **options: Any) -> str:
            return await stack.enter_async_context(serving(*models, **options))

        yield start
