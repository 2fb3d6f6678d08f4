"""Tries pipelines in turn until one has output: the heart of `retry` and `fallback`."""

import logging
from collections.abc import AsyncGenerator, Callable, Sequence

import anyio

from streamkit.core.errors import BackendError, unfinished
from streamkit.core.events import Event, Start, Usage
from streamkit.core.operator import Operator
from streamkit.core.request import Request

logger = logging.getLogger("streamkit.attempts")


async def first_to_answer(
    request: Request,
    pipelines: Sequence[Operator[Request, Event]],
    pause: Callable[[int, BackendError], float | None],
) -> AsyncGenerator[Event, None]:
    """`pause` says how long to wait after a failed attempt, counted from 0, or None to give up."""
    for attempt, pipeline in enumerate(pipelines):
        answered = False
        try:
            async with pipeline.stream(request) as events:
                # A start tells later stages whose dialect to parse, so only the winner's may leave.
                opening = [await anext(events, None)]
                while isinstance(opening[-1], Start | Usage):
                    opening.append(await anext(events, None))
                if opening[-1] is None:
                    raise unfinished(0)
                answered = True
                for event in filter(None, opening):
                    yield event
                async for event in events:
                    yield event
                return
        except BackendError as error:
            if answered or attempt == len(pipelines) - 1 or (seconds := pause(attempt, error)) is None:
                raise
            logger.warning("request %s: attempt %d failed with %d", request.id, attempt + 1, error.status)
        await anyio.sleep(seconds)
