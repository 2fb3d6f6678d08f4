"""From events, or a whole result, to a protocol's JSON."""

from collections.abc import AsyncIterator
from typing import Any

import anyio.to_thread

from streamkit.core.answer import Answer
from streamkit.core.errors import unfinished
from streamkit.core.events import Event, Finish, Start
from streamkit.core.operator import configurable
from streamkit.core.request import Request
from streamkit.protocols.base import Encoder, WireProtocol
from streamkit.protocols.framing import Frame
from streamkit.protocols.lookup import load_protocol

_FEW_LOGPROBS = 100  # With their alternatives, more would hold up the event loop.


@configurable
async def encode(events: AsyncIterator[Event], protocol: WireProtocol | str = "chat") -> AsyncIterator[Frame]:
    """Write a stream as a protocol's frames. The closing ones follow only if every choice finished."""
    encoder: Encoder | None = None
    running = {0}
    async for event in events:
        if encoder is None:
            request = event.request if isinstance(event, Start) else Request()
            encoder = load_protocol(protocol).encoder(request)
        if type(event) is Start:
            running.add(event.choice)
        elif type(event) is Finish:
            running.discard(event.choice)
        for frame in encoder.feed(event):
            yield frame
    if running or encoder is None:
        raise unfinished(min(running))
    for frame in encoder.flush():
        yield frame


@configurable
async def encode_whole(
    results: AsyncIterator[Any], protocol: WireProtocol | str = "chat"
) -> AsyncIterator[Any]:
    """Write a whole result, such as an `Answer`, as a protocol's response body."""
    async for result in results:
        write = load_protocol(protocol).whole
        choices = result.choices if isinstance(result, Answer) else ()
        if sum(len(choice.logprobs) for choice in choices) > _FEW_LOGPROBS:
            yield await anyio.to_thread.run_sync(write, result, abandon_on_cancel=True)
        else:
            yield write(result)
