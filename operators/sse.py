"""From frames to bytes."""

from collections.abc import AsyncIterator

from streamkit.core.operator import configurable
from streamkit.core.push import PushStage
from streamkit.protocols.framing import Frame, json_line, sse_frame


@configurable
def sse(frames: AsyncIterator[Frame]) -> AsyncIterator[bytes]:
    """Write each frame as a server-sent event."""
    return _AS_EVENTS.over(frames)


@configurable
def json_lines(frames: AsyncIterator[Frame]) -> AsyncIterator[bytes]:
    """Write each frame as one line of JSON."""
    return _AS_LINES.over(frames)


class _AsEvents(PushStage[Frame, bytes]):
    feed = staticmethod(sse_frame)


class _AsLines(PushStage[Frame, bytes]):
    def feed(self, frame: Frame) -> bytes:
        return json_line(frame.data) + b"\n"


_AS_EVENTS, _AS_LINES = _AsEvents(), _AsLines()
