"""Writes the frames of many streams in one go."""

import asyncio

_MOST_FRAMES = 32


class Outbox:
    """Holds a frame only while other streams that are ready take their turn, never for a timer.

    A run of writes wakes the readers once, and leaves the pipelines' code in the CPU's caches.
    """

    def __init__(self) -> None:
        self._chunks: list[tuple[asyncio.Transport, bytes]] = []
        self._latest: asyncio.Transport | None = None

    def post(self, transport: asyncio.Transport, frame: bytes) -> None:
        """Add a frame, which is not empty, to a chunked HTTP body."""
        chunks = self._chunks
        chunks.append((transport, b"%x\r\n%b\r\n" % (len(frame), frame)))
        # A stream that posts twice in a row is alone, or does not let the event loop run.
        if transport is self._latest or len(chunks) == _MOST_FRAMES:
            self.flush()
        elif len(chunks) == 1:
            asyncio.get_running_loop().call_soon(self.flush)
        self._latest = transport

    def flush(self) -> None:
        chunks, self._chunks = self._chunks, []
        for transport, chunk in chunks:
            if not transport.is_closing():
                transport.write(chunk)
