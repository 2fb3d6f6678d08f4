"""Reads a request's JSON body, within limits."""

import asyncio
import codecs
from typing import Any

import msgspec
from aiohttp import web

from streamkit.core.errors import RequestError
from streamkit.core.value import JsonObject
from streamkit.protocols.surrogates import without_halves
from streamkit.server.settings import ServerSettings

MAX_DEPTH = 128


async def read_bytes(http: web.Request, settings: ServerSettings) -> bytes:
    limit = settings.max_body_bytes
    too_large = RequestError(f"the body is larger than the limit of {limit} bytes", status=413)
    if (http.content_length or 0) > limit:
        raise too_large
    try:
        async with asyncio.timeout(settings.client_timeout):
            # The clone keeps our limit when we are mounted in an application that has its own.
            return await http.clone(client_max_size=limit).read()
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except web.RequestPayloadError:
        raise RequestError("the body does not match its Content-Encoding or framing") from None
    except TimeoutError:
        raise RequestError("the body did not arrive in time", status=408) from None


def parse_json(data: bytes) -> JsonObject:
    too_deep = RequestError(f"the body is nested deeper than the limit of {MAX_DEPTH} levels")
    try:
        body = _decode(data.removeprefix(codecs.BOM_UTF8))
    except RecursionError:
        raise too_deep from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise RequestError(f"the body is not valid JSON: {error}") from None
    if not isinstance(body, dict):
        raise RequestError("the body must be a JSON object")
    level: list[Any] = [body]
    for _ in range(MAX_DEPTH):
        values = (value for each in level for value in (each.values() if type(each) is dict else each))
        if not (level := [value for value in values if type(value) in (dict, list)]):
            return body
    raise too_deep


def _decode(data: bytes) -> Any:
    try:
        return msgspec.json.decode(data)
    except msgspec.DecodeError:
        # Half a character stays in an agent's history, so refusing it would end the conversation for good.
        return msgspec.json.decode(without_halves(data))
