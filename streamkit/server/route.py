"""Serves one endpoint: decode, choose the model, run its pipeline, reply."""

import asyncio
import functools
import math
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

import anyio
from aiohttp import web

from streamkit.core.errors import OverloadedError, RequestError, StreamkitError
from streamkit.core.operator import Operator
from streamkit.models.model import Model
from streamkit.pipelines import Endpoint
from streamkit.protocols.base import Decoded, Incoming, ModelCard, Reply, unknown_model
from streamkit.protocols.framing import is_long, json_pieces
from streamkit.server.access import Access
from streamkit.server.body import parse_json, read_pieces
from streamkit.server.connection import Connection
from streamkit.server.monitoring import Monitor, Visit, log
from streamkit.server.outbox import Outbox
from streamkit.server.settings import ServerSettings

_DECODE_IN_THREAD_ABOVE = 100_000  # bytes


@dataclass(frozen=True)
class Site:
    """What all routes share."""

    settings: ServerSettings
    access: Access
    monitor: Monitor
    cards: tuple[ModelCard, ...]
    outbox: Outbox = field(default_factory=Outbox)


class Route:
    def __init__(self, endpoint: Endpoint, models: Sequence[Model], site: Site) -> None:
        self._endpoint = endpoint
        self._protocol = endpoint.protocol
        self._site = site
        self._wirings = {
            model.name: endpoint.wire(model, models) for model in models if endpoint.serves(model)
        }

    async def handle(self, http: web.Request) -> web.StreamResponse:
        site, visit = self._site, Visit(self._endpoint.name)
        connection = Connection(
            http, site.settings, site.outbox, {"X-Request-Id": visit.id, **site.access.cors_headers(http)}
        )
        request = None
        site.monitor.in_progress += 1
        try:
            decoded = await self._admit(http, visit)
            if isinstance(decoded, Reply):
                response = await connection.send_json(decoded.body)
            else:
                visit.model = self._choose_model(decoded.request.model)
                request = decoded.request.replace(model=visit.model, id=visit.id, caller=visit.caller)
                response = await self._run(request, decoded.streamed, connection, visit)
            visit.status = 200
            return response
        except Exception as error:
            if http.transport is None or http.transport.is_closing():
                return connection.stream or web.Response(status=visit.status)
            return await self._fail(error, request, connection, visit)
        finally:
            site.monitor.in_progress -= 1
            site.monitor.record(visit)

    async def _admit(self, http: web.Request, visit: Visit) -> Decoded | Reply:
        site = self._site
        visit.caller = site.access.caller(http)
        if site.monitor.in_progress > site.settings.max_requests:
            raise OverloadedError(f"{site.settings.max_requests} requests are in progress", retry_after=1)
        site.monitor.uploading += 1
        try:
            pieces = await read_pieces(http, site.settings) if http.method in ("POST", "PUT") else [b"{}"]
        finally:
            site.monitor.uploading -= 1

        def decode() -> Decoded | Reply:
            return self._protocol.decode(
                Incoming(parse_json(b"".join(pieces)), http.headers, http.match_info, site.cards)
            )

        is_large = sum(map(len, pieces)) > _DECODE_IN_THREAD_ABOVE
        return await anyio.to_thread.run_sync(decode) if is_large else decode()

    def _choose_model(self, name: str) -> str:
        if name in self._wirings:
            return name
        if not name and len(self._wirings) == 1:
            return next(iter(self._wirings))
        served = [card.name for card in self._site.cards]
        if name and name not in served:
            raise unknown_model(name, served)
        problem = f"the model {name!r} does not serve this route" if name else "name a model"
        raise RequestError(f"{problem}; it is served by: {', '.join(self._wirings) or 'none'}", param="model")

    async def _run(
        self, request: Any, streamed: bool, connection: Connection, visit: Visit
    ) -> web.StreamResponse:
        wiring = self._wirings[visit.model]
        if not (self._endpoint.streamed if streamed else self._endpoint.whole):
            raise RequestError(f"this route {'cannot' if streamed else 'can only'} stream", param="stream")
        watched = wiring.stages | Operator(visit.over, "watch")
        if not streamed:
            return await _send_whole(await (watched | wiring.whole).result(request), connection)
        keep_alive = functools.partial(self._protocol.keep_alive, request)
        frames = (watched | wiring.streamed).stream(request)
        return await connection.send_stream(frames, self._protocol.stream_type, keep_alive)

    async def _fail(
        self, error: Exception, request: Any, connection: Connection, visit: Visit
    ) -> web.StreamResponse:
        if not isinstance(error, StreamkitError):
            log.error("request %s failed", visit.id, exc_info=error)
            error = StreamkitError(f"internal error; the server's log has the cause under {visit.id}")
        visit.status, visit.code = error.status, error.code
        if connection.stream is not None:
            return await connection.end_stream(self._protocol.stream_error(request, error))
        if error.retry_after is not None:
            connection.headers["Retry-After"] = str(math.ceil(error.retry_after))
        return await connection.send_json(self._protocol.error(error), error.status)


async def _send_whole(body: Any, connection: Connection) -> web.StreamResponse:
    """Thousands of vectors are hundreds of megabytes: even one copy of those would stall every stream."""
    if not is_long(body):
        return await connection.send_json(body)

    async def pieces() -> AsyncGenerator[bytes, None]:
        for piece in json_pieces(body):
            yield piece
            await asyncio.sleep(0)

    return await connection.send_stream(aclosing(pieces()), "application/json", keep_alive=bytes)
