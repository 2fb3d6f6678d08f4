"""Reads a body that arrives token by token, without aiohttp's buffering and timers for each."""

import asyncio
from typing import Any

import aiohttp

_LOOKS = 20  # For silence, in each timeout.
_MOST_SECONDS_BETWEEN_LOOKS = 2


class _PacedReader(aiohttp.StreamReader):
    """Hands a piece straight to a read that waits for it. All else, backpressure too, is inherited."""

    __slots__ = ()

    def feed_data(self, data: bytes, size: int = 0) -> bool:
        if (waiter := self._waiter) is None or waiter.done() or not data:
            return super().feed_data(data)
        self._waiter = None
        waiter.set_result(data)  # type: ignore[arg-type]
        return False

    async def readany(self) -> bytes:
        # The inherited read must never wait, since it would ignore what it is handed.
        while not (self._size or self._eof or self._exception):
            piece: asyncio.Future[Any] = self._loop.create_future()
            self._waiter = piece
            try:
                data: bytes | None = await piece
            finally:
                self._waiter = None
            if data:
                return data + self._read_nowait(-1) if self._size else data
        return await super().readany()


class Pacing:
    """Makes `readany` cheap, and fails one that waits in vain. No other read may be used from here on."""

    __slots__ = ("_loop", "_read", "_response", "_since", "_timeout", "_timer")

    def __init__(self, response: aiohttp.ClientResponse, timeout: float) -> None:
        self._response, self._timeout, self._loop = response, timeout, asyncio.get_running_loop()
        self._read: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        if not response.content.is_eof():  # All empty bodies are one shared object.
            response.content.__class__ = _PacedReader  # aiohttp's parser makes it, and offers no choice.
            self._look()

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _look(self) -> None:
        content, connection, now = self._response.content, self._response.connection, self._loop.time()
        read = content._waiter
        if read is None or read is not self._read:
            self._read, self._since = read, now
        pause = min(self._timeout / _LOOKS, _MOST_SECONDS_BETWEEN_LOOKS)
        self._timer = self._loop.call_later(pause, self._look)
        if read and connection and connection.protocol is not None and connection.protocol.exception():
            # aiohttp gives up at a malformed chunk, but does not tell the reader.
            content.set_exception(aiohttp.ClientPayloadError("the body broke off"))
        elif now - self._since >= self._timeout:
            content.set_exception(TimeoutError())
