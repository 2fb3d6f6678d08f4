"""Turns to another pipeline when one fails before any output."""

from collections.abc import AsyncIterator
from contextlib import aclosing

from streamkit.core.events import Event
from streamkit.core.operator import Operator, configurable
from streamkit.core.request import Request
from streamkit.operators.attempts import first_to_answer


@configurable
async def fallback(
    requests: AsyncIterator[Request],
    inner: Operator[Request, Event],
    to: Operator[Request, Event],
) -> AsyncIterator[Event]:
    """Run `inner`, or `to` if that raises a `BackendError` before any output. Nest it for a longer chain.

    A `RequestError` is final, so that a fallback is no way around a refusal.
    """
    async for request in requests:
        async with aclosing(first_to_answer(request, [inner, to], lambda attempt, error: 0)) as events:
            async for event in events:
                yield event
