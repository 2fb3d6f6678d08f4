"""From events, or a whole result, to a protocol's JSON."""

from collections.abc import AsyncIterator
from typing import Any

import anyio.to_thread

from streamkit.core.answer import Answer
from streamkit.core.errors import unfinished
from streamkit.core.events import Event, Finish, Start
from streamkit.core.operator import configurable
from streamkit.core.push import PushStage, Several, each
from streamkit.core.request import Request
from streamkit.protocols.base import Encoder, WireProtocol
from streamkit.protocols.framing import Frame
from streamkit.protocols.lookup import load_protocol

_FEW_LOGPROBS = 100  # With their alternatives, more would hold up the event loop.


@configurable
def encode(events: AsyncIterator[Event], protocol: WireProtocol | str = "chat") -> AsyncIterator[Frame]:
    """Write a stream as a protocol's frames. The closing ones follow only if every choice finished."""
    return _Encoding(protocol).over(events)


class _Encoding(PushStage[Event, Frame]):
    __slots__ = ("_encoder", "_protocol", "_running")

    def __init__(self, protocol: WireProtocol | str) -> None:
        self._protocol = protocol
        self._encoder: Encoder | None = None
        self._running = {0}

    def feed(self, event: Event) -> Frame | Several[Frame]:
        if self._encoder is None:
            request = event.request if isinstance(event, Start) else Request()
            self._encoder = load_protocol(self._protocol).encoder(request)
        if type(event) is Start:
            self._running.add(event.choice)
        elif type(event) is Finish:
            self._running.discard(event.choice)
        return each(self._encoder.feed(event))

    def flush(self) -> Several[Frame]:
        if self._running or self._encoder is None:
            raise unfinished(min(self._running))
        return Several([*self._encoder.flush()])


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
