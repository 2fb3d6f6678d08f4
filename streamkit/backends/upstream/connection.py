"""HTTP to one upstream: pooled, timed, and closed as soon as nobody is listening."""

import asyncio
import io
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager

import aiohttp
import msgspec

from streamkit.backends.upstream.paced_body import Pacing
from streamkit.core.errors import BackendError, RequestError, StreamkitError
from streamkit.core.events import Event, Start
from streamkit.core.request import Request
from streamkit.core.value import JsonObject
from streamkit.protocols.calling.errors import upstream_error
from streamkit.protocols.calling.event_stream import MAX_EVENT_BYTES, EventStreamReader
from streamkit.protocols.calling.reader import ReplyReader

# Below the 5 s after which uvicorn and llama-server hang up, since a request is never sent twice.
KEEP_ALIVE_SECONDS = 4
LINGER_SECONDS = 1
MAX_ERROR_BYTES = 1 << 16
MAX_REPLY_BYTES = 16 * MAX_EVENT_BYTES

Payload = bytes | io.BytesIO


def as_payload(body: JsonObject) -> Payload:
    try:
        data = msgspec.json.encode(body)
    except UnicodeEncodeError:
        raise RequestError("the request holds text that is not valid Unicode") from None
    # aiohttp wants a large body as a file, and copies it if anything else still holds its bytes.
    return data if len(data) < 1 << 20 else io.BytesIO(data)


class Connection:
    def __init__(
        self, session: aiohttp.ClientSession, url: str, key: str | None, idle_timeout: float
    ) -> None:
        self._session = session
        base, mark, query = url.partition("?")
        self._base, self._query = base.rstrip("/"), mark + query
        self._key = key
        self._idle_timeout = idle_timeout

    @classmethod
    @asynccontextmanager
    async def open(
        cls, url: str, key: str | None, connect_timeout: float, idle_timeout: float
    ) -> AsyncIterator["Connection"]:
        headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS),
            timeout=aiohttp.ClientTimeout(connect=connect_timeout),
            headers=headers | ({"Authorization": f"Bearer {key}"} if key else {}),
            response_class=_Response,
            cookie_jar=aiohttp.DummyCookieJar(),  # One client's cookies must not follow another's request.
        ) as session:
            yield cls(session, url, key, idle_timeout)

    async def fetch(self, path: str, body: JsonObject | None = None) -> bytes:
        """A whole reply: to a POST if there is a body, else to a GET."""
        data = None if body is None else as_payload(body)
        with self._failures():
            async with await self._send(path, data) as response:
                return await self._read_up_to(response, MAX_REPLY_BYTES)

    async def stream(
        self, path: str, payload_of: Callable[[Request], Awaitable[Payload]], reader: ReplyReader
    ) -> AsyncGenerator[Event, None]:
        """The events of one choice. `Start` waits for the first chunk, which may still be a refusal."""
        with self._failures():
            response = await self._send(path, await payload_of(reader.request))
            pacing = Pacing(response, self._idle_timeout)
            content, frames, started = response.content, EventStreamReader(), False
            try:
                while not reader.done:
                    try:
                        data = await content.readany()
                    except (aiohttp.ClientError, TimeoutError):
                        if reader.finish is None:
                            raise
                        break
                    payloads = frames.feed(data) if data else frames.flush()
                    events = reader.feed(payloads)
                    if not data:
                        reader.done = True
                    if not started and (events or reader.finish or (payloads and not reader.done)):
                        started = True
                        yield Start(reader.request, reader.spent)
                    for event in events:
                        yield event
                        del event
                    del data, payloads, events  # While they are still in the CPU's caches.
            finally:
                pacing.close()
                _let_go(response, finished=reader.done and reader.failure is None)
            for event in reader.flush():
                yield event

    async def _send(self, path: str, data: Payload | None) -> aiohttp.ClientResponse:
        method, url = "GET" if data is None else "POST", f"{self._base}/{path}{self._query}"
        async with asyncio.timeout(self._idle_timeout):
            response = await self._session.request(method, url, data=data, allow_redirects=False)
            if response.status < 300:
                return response
            async with response:
                report = (await self._read_up_to(response, MAX_ERROR_BYTES)).decode(errors="replace")
        wait = response.headers.get("Retry-After", "")
        raise upstream_error(report, response.status, float(wait) if wait.isdecimal() else None)

    async def _read_up_to(self, response: aiohttp.ClientResponse, limit: int) -> bytes:
        body = bytearray()
        with closing(Pacing(response, self._idle_timeout)):
            while len(body) < limit and (data := await response.content.readany()):
                body += data
        return bytes(body)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        """Clients see these messages, so they name neither the upstream's address nor its key."""
        try:
            yield
        except StreamkitError as error:
            if self._key and self._key in error.message:
                error.message = error.message.replace(self._key, "[key]")
                error.args = (error.message,)
            raise
        except aiohttp.ConnectionTimeoutError:
            raise BackendError("cannot connect to the upstream: timed out", status=504) from None
        except TimeoutError:
            raise BackendError(
                f"the upstream sent nothing for {self._idle_timeout:g} s", status=504
            ) from None
        except aiohttp.ClientConnectorError as error:
            cause = type(error.os_error).__name__
            raise BackendError(f"cannot connect to the upstream ({cause})", status=502) from None
        except aiohttp.ClientError as error:
            raise BackendError(
                f"the connection to the upstream broke ({type(error).__name__})", status=502
            ) from None


class _Response(aiohttp.ClientResponse):
    """Guards against two ways in which connections end."""

    async def start(self, connection: aiohttp.connector.Connection) -> aiohttp.ClientResponse:
        protocol = connection.protocol
        assert protocol is not None
        # TLS drops what it has read ahead, if the upstream closes while a slow client holds us back.
        if limit_read_ahead := getattr(connection.transport, "set_read_buffer_limits", None):
            limit_read_ahead(high=1, low=0)
        await super().start(connection)
        # llama-server promises to keep a connection alive, but drops it just after a stream has ended.
        if self.headers.get("Server") == "llama.cpp" and self.content_type == "text/event-stream":
            protocol.force_close()
            if self.content.is_eof():  # It is back in the pool already.
                protocol.close()
        return self


def _let_go(response: aiohttp.ClientResponse, *, finished: bool) -> None:
    """Hanging up stops the upstream's work. After a whole answer, the body's end frees the connection."""
    if finished and not response.content.is_eof():
        timer = asyncio.get_running_loop().call_later(LINGER_SECONDS, response.close)
        response.content.on_eof(timer.cancel)
    else:
        response.close()
