"""`max_tokens=0` asks for the prompt to be read, which other programs do only if they may also write."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from streamkit.core.events import Event, Finish, Start, Usage
from streamkit.core.request import Request

Events = AsyncGenerator[Event, None]


def with_zero_limit(generate: Callable[[Request], Events], request: Request, least: int = 1) -> Events:
    """`least` is the lowest limit that `generate` takes."""
    if request.max_tokens != 0:
        return generate(request)
    return _without_output(generate(request.replace(max_tokens=least)), request)


async def _without_output(events: Events, request: Request) -> Events:
    async with aclosing(events):
        async for event in events:
            match event:
                case Start():
                    yield Start(request)
                case Finish():
                    yield Finish("length")
                case Usage():
                    yield event.replace(completion_tokens=0, reasoning_tokens=0)
