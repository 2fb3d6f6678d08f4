"""From frames to bytes."""

from collections.abc import AsyncIterator

from streamkit.core.operator import configurable
from streamkit.protocols.framing import Frame, json_line, sse_frame


@configurable
async def sse(frames: AsyncIterator[Frame]) -> AsyncIterator[bytes]:
    """Write each frame as a server-sent event."""
    async for frame in frames:
        yield sse_frame(frame)


@configurable
async def json_lines(frames: AsyncIterator[Frame]) -> AsyncIterator[bytes]:
    """Write each frame as one line of JSON."""
    async for frame in frames:
        yield json_line(frame.data) + b"\n"
