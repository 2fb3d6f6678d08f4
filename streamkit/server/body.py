"""Reads a request's JSON body, within limits."""

import asyncio
import codecs
from contextlib import suppress
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from streamkit.core.errors import RequestError
from streamkit.core.json_parts import check_parts
from streamkit.core.value import JsonObject
from streamkit.protocols.surrogates import without_halves
from streamkit.server.settings import ServerSettings

MAX_DEPTH = 128
_TOO_DEEP = f"the body is nested deeper than the limit of {MAX_DEPTH} levels"
_DISCARD_SECONDS = 10


async def read_pieces(http: web.Request, settings: ServerSettings) -> list[bytes]:
    """Not joined, since megabytes are best copied on a thread."""
    limit, pieces, size = settings.max_body_bytes, [], 0
    _check_size(http.content_length or 0, limit)
    if not http.can_read_body:  # A middleware of the application that mounts us may have read it.
        return [await http.read()]
    try:
        async with asyncio.timeout(settings.client_timeout):
            while piece := await http.content.readany():
                _check_size(size := size + len(piece), limit)
                pieces.append(piece)
                if http.can_read_body:
                    await asyncio.sleep(0)  # A compressed body always has more ready.
        return pieces
    except web.RequestPayloadError:
        raise RequestError("the body does not match its Content-Encoding or framing") from None
    except TimeoutError:
        raise RequestError("the body did not arrive in time", status=408) from None


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise RequestError(f"the body is larger than the limit of {limit} bytes", status=413)


@web.middleware
async def discard_unread(request: web.Request, handler: Handler) -> web.StreamResponse:
    """aiohttp reads the rest of a refused body, so that the reply arrives, but inflates it in one go."""
    response = await handler(request)
    if request.can_read_body and "Content-Encoding" in request.headers:
        with suppress(TimeoutError, ConnectionError, web.RequestPayloadError):
            async with asyncio.timeout(_DISCARD_SECONDS):
                await response.prepare(request)
                await response.write_eof()
                async for _ in request.content.iter_any():
                    await asyncio.sleep(0)
        if request.can_read_body:
            request.protocol.force_close()
    return response


def parse_json(data: bytes) -> JsonObject:
    check_parts([data], "the body")
    try:
        body = _decode(data.removeprefix(codecs.BOM_UTF8))
    except RecursionError:
        raise RequestError(_TOO_DEEP) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise RequestError(f"the body is not valid JSON: {error}") from None
    if not isinstance(body, dict):
        raise RequestError("the body must be a JSON object")
    level: list[Any] = [body]
    for _ in range(MAX_DEPTH):
        values = (value for each in level for value in (each.values() if type(each) is dict else each))
        if not (level := [value for value in values if type(value) in (dict, list)]):
            return body
    raise RequestError(_TOO_DEEP)


def _decode(data: bytes) -> Any:
    try:
        return msgspec.json.decode(data)
    except msgspec.DecodeError:
        # Half a character stays in an agent's history, so refusing it would end the conversation for good.
        return msgspec.json.decode(without_halves(data))
