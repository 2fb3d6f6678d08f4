"""Replies over TLS, on both event loops."""

import asyncio
import ssl
from contextlib import asynccontextmanager, closing

import aiohttp
import pytest
import trustme
import uvloop

from streamkit.backends.upstream.connection import _Response
from streamkit.backends.upstream.paced_body import Pacing

pytestmark = pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])


@asynccontextmanager
async def reply():
    """A chunked body, and the socket on which the test writes it."""
    authority, accepted = trustme.CA(), asyncio.Queue()
    serving, calling = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), ssl.create_default_context()
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    authority.configure_trust(calling)

    async def accept(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        accepted.put_nowait(writer)

    async with (
        await asyncio.start_server(accept, "127.0.0.1", ssl=serving) as server,
        aiohttp.ClientSession(response_class=_Response, read_bufsize=1024) as session,
        session.get(f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}", ssl=calling) as response,
    ):
        writer = await accepted.get()
        try:
            with closing(Pacing(response, 2)):
                yield response.content, writer
        finally:
            writer.transport.abort()


def test_the_end_is_kept_if_the_upstream_closes_while_nobody_reads(run):
    async def check():
        async with reply() as (content, writer):
            for data in (b"1000\r\n%b\r\n" % (b"a" * 0x1000), b"3\r\nend\r\n0\r\n\r\n"):
                writer.write(data)
                await asyncio.sleep(0.05)
            writer.transport.abort()
            await asyncio.sleep(0.05)
            assert b"".join([data async for data in content.iter_any()]) == b"a" * 0x1000 + b"end"

    run(check())


def test_a_malformed_chunk_is_an_error_though_the_upstream_never_closes(run):
    async def check():
        async with reply() as (content, writer):
            writer.transport.pause_reading()
            writer.write(b"not a size\r\n")
            with pytest.raises(aiohttp.ClientPayloadError):
                await content.readany()

    run(check())
