"""Sends a request again when it fails before any output."""

import random
from collections.abc import AsyncIterator
from contextlib import aclosing

from pydantic import NonNegativeFloat, PositiveInt

from streamkit.core.errors import BackendError
from streamkit.core.events import Event
from streamkit.core.operator import Operator, configurable
from streamkit.core.request import Request
from streamkit.operators.attempts import first_to_answer


@configurable
async def retry(
    requests: AsyncIterator[Request],
    inner: Operator[Request, Event],
    attempts: PositiveInt = 3,
    delay: NonNegativeFloat = 0.5,
    max_delay: NonNegativeFloat = 30,
) -> AsyncIterator[Event]:
    """Run `inner` up to `attempts` times while its backend fails with a 408, a 429 or a 5xx.

    The pause starts at about `delay` seconds and doubles, unless the error has a `retry_after`. One
    that asks for more than `max_delay` is passed on to the caller.
    """

    def pause(attempt: int, error: BackendError) -> float | None:
        if error.status < 500 and error.status not in (408, 429):
            return None
        if error.retry_after is not None:
            return error.retry_after if error.retry_after <= max_delay else None
        # Jitter keeps the requests that failed together from coming back together.
        return min(delay * (1 << attempt), max_delay) * random.uniform(0.75, 1)

    async for request in requests:
        async with aclosing(first_to_answer(request, [inner] * max(attempts, 1), pause)) as events:
            async for event in events:
                yield event
