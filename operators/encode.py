"""From events, or a whole result, to a protocol's JSON."""

from collections.abc import AsyncIterator
from typing import Any

from streamkit.core.errors import unfinished
from streamkit.core.events import Event, Finish, Start
from streamkit.core.operator import configurable
from streamkit.core.request import Request
from streamkit.protocols.base import Encoder, WireProtocol
from streamkit.protocols.framing import Frame
from streamkit.protocols.lookup import load_protocol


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
        yield load_protocol(protocol).whole(result)
