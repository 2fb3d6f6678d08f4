"""Writes one reply to one client."""

import asyncio
import socket
import sys
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any

import anyio
from aiohttp import HttpVersion11, web

from streamkit.protocols.framing import json_line
from streamkit.server.outbox import Outbox
from streamkit.server.settings import ServerSettings

Frames = AbstractAsyncContextManager[AsyncIterator[bytes]]
_MOST_UNSENT_BYTES = 1 << 17
# A Python that was built on an old Linux, as conda's is, lacks the name.
_UNSENT_OPTION = 25 if sys.platform == "linux" else getattr(socket, "TCP_NOTSENT_LOWAT", None)


class Connection:
    """Headers wait for the first frame or keep-alive, so that an early error gets a real status."""

    __slots__ = ("__dict__", "_sent")  # The one that every token writes.

    def __init__(
        self, http: web.Request, settings: ServerSettings, outbox: Outbox, headers: dict[str, str]
    ) -> None:
        self.headers = headers
        self.stream: web.StreamResponse | None = None
        """Set once the headers of a stream have left."""
        self._http = http
        self._settings = settings
        self._outbox = outbox
        self._content_type = ""
        self._sent = 0

    async def send_json(self, body: Any, status: int = 200) -> web.StreamResponse:
        response = web.Response(
            body=json_line(body), status=status, content_type="application/json", headers=self.headers
        )
        await response.prepare(self._http)
        await self._end(response)
        return response

    async def send_stream(
        self, frames: Frames, content_type: str, keep_alive: Callable[[], bytes]
    ) -> web.StreamResponse:
        self._content_type = content_type
        _limit_unsent(self._http.transport)
        timer = asyncio.create_task(self._watch(keep_alive))
        try:
            await _in_own_task(self._copy(frames))
        finally:
            timer.cancel()
        return await self.end_stream()

    async def end_stream(self, last: bytes = b"") -> web.StreamResponse:
        stream = self.stream or await self._commit()
        await self._end(stream, last)
        return stream

    async def _copy(self, frames: Frames) -> None:
        outbox, transport, written = self._outbox, None, 0
        try:
            async with frames as opened:
                async for frame in opened:
                    if (
                        transport
                        and frame
                        and not (transport.get_write_buffer_size() or transport.is_closing())
                    ):
                        outbox.post(transport, frame)
                    else:  # aiohttp sends the headers, waits for a slow client, and reports a lost one.
                        outbox.flush()
                        stream = self.stream or await self._commit()
                        await stream.write(frame)
                        written += len(frame)
                        transport = self._http.transport if _is_plainly_chunked(stream) else None
                    self._sent += len(frame)
                    del frame  # While it is still in the CPU's caches.
        finally:
            outbox.flush()
            self._http.writer.output_size += self._sent - written  # For an access log.

    async def _commit(self) -> web.StreamResponse:
        unbuffered = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
        self.stream = web.StreamResponse(
            headers={**self.headers, **unbuffered, "Content-Type": self._content_type}
        )
        if self._http.version < HttpVersion11:
            self.stream.force_close()  # Nothing else would mark the end of the body.
        await self.stream.prepare(self._http)
        return self.stream

    async def _end(self, response: web.StreamResponse, last: bytes = b"") -> None:
        timer = asyncio.get_running_loop().call_later(self._settings.client_timeout, self._drop)
        try:
            await response.write_eof(last)
        finally:
            timer.cancel()

    async def _watch(self, keep_alive: Callable[[], bytes]) -> None:
        """The connection's one timer: it fills silences, and drops a client that stops reading."""
        interval, patience = self._settings.keep_alive, self._settings.client_timeout
        tick, silent, stalled, unread = min(interval / 2 or patience, patience), 0.0, 0.0, 0
        while stalled < patience:
            sent = self._sent
            await asyncio.sleep(tick)
            if (transport := self._http.transport) is None:
                return
            quiet, was_unread, unread = sent == self._sent, unread, transport.get_write_buffer_size()
            stalled = stalled + tick if quiet and unread >= was_unread and unread else 0
            silent = silent + tick if quiet else tick  # At most: the frame may have left as the tick began.
            if interval and silent >= interval and not unread and (filler := keep_alive()):
                silent = 0
                with suppress(ConnectionError):
                    await (self.stream or await self._commit()).write(filler)
        self._drop()

    def _drop(self) -> None:
        if self._http.transport is not None:
            self._http.transport.abort()


async def _in_own_task(work: Coroutine[Any, Any, None]) -> None:
    """So that a token does not resume every caller as well."""
    task = asyncio.create_task(work)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        task.cancel()  # Only once: anyio's scopes would repeat it, and break off the stages' clean-up.
        with anyio.CancelScope(shield=True):
            await task
        raise


def _limit_unsent(transport: asyncio.Transport | None) -> None:
    """The kernel would take megabytes, and a client that reads them slowly would seem to have stopped."""
    if transport and _UNSENT_OPTION and (ours := transport.get_extra_info("socket")):
        with suppress(OSError):  # A Unix socket.
            ours.setsockopt(socket.IPPROTO_TCP, _UNSENT_OPTION, _MOST_UNSENT_BYTES)


def _is_plainly_chunked(stream: web.StreamResponse) -> bool:
    """Not so for an HTTP/1.0 proxy, or where the application that mounts us compresses."""
    return "Transfer-Encoding" in stream.headers and "Content-Encoding" not in stream.headers
