"""The quick reader gives what aiohttp's own would, over a real socket."""

import asyncio
import gzip
import random
from contextlib import asynccontextmanager

import aiohttp
import pytest

from streamkit.backends.upstream.paced_body import Pacing

CHUNKED = b"Transfer-Encoding: chunked\r\n"


def chunks(pieces):
    return b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces)


def cut(data, chance):
    ends = sorted(chance.sample(range(1, len(data)), 60))
    return [data[start:end] for start, end in zip([0, *ends], [*ends, None], strict=True)]


@asynccontextmanager
async def reply(headers):
    """A paced body, and the socket on which the test writes it."""
    accepted = asyncio.Queue()

    async def accept(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\n%b\r\n" % headers)
        accepted.put_nowait(writer)

    async with await asyncio.start_server(accept, "127.0.0.1") as server, aiohttp.ClientSession() as session:
        async with session.get(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}") as response:
            writer, pacing = await accepted.get(), Pacing(response, 5)
            try:
                yield response.content, writer
            finally:
                pacing.close()
                writer.close()


async def read_all(content, pause=lambda: 0):
    body = b""
    while data := await content.readany():
        body += data
        for _ in range(pause()):
            await asyncio.sleep(0)
    return body


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("framing", ["chunked", "compressed", "length", "until closed"])
async def test_every_byte_arrives_in_order_however_it_is_cut_and_read(framing, seed):
    chance = random.Random(seed)
    body = chance.randbytes(200)
    headers, wire = {
        "chunked": (CHUNKED, chunks([*cut(body, chance), b""])),
        "compressed": (
            CHUNKED + b"Content-Encoding: gzip\r\n",
            chunks([*cut(gzip.compress(body), chance), b""]),
        ),
        "length": (b"Content-Length: 200\r\n", body),
        "until closed": (b"", body),
    }[framing]
    async with reply(headers) as (content, writer):
        reading = asyncio.create_task(read_all(content, lambda: chance.choice([0, 0, 5])))
        for piece in cut(wire, chance):
            writer.write(piece)
            for _ in range(chance.randrange(6)):
                await asyncio.sleep(0)
        writer.close()
        assert await reading == body


async def test_chunks_that_arrive_together_are_read_together():
    async with reply(CHUNKED) as (content, writer):
        writer.write(chunks([b"a", b"b", b"c"]))
        assert await content.readany() == b"abc"


@pytest.mark.parametrize("busy", [0, 0.05])
@pytest.mark.parametrize("ending", [b"", b"not a size\r\n"])
async def test_a_body_that_breaks_off_is_an_error(ending, busy):
    async with reply(CHUNKED) as (content, writer):
        writer.write(chunks([b"a"]) + ending)
        writer.close()
        await asyncio.sleep(busy)
        with pytest.raises(aiohttp.ClientError):
            await read_all(content)


async def test_an_upstream_is_held_back_while_nobody_reads():
    async with reply(CHUNKED) as (content, writer):
        writer.write(chunks([b"a" * 1000] * 30_000 + [b""]))
        first = await content.readany()
        await asyncio.sleep(0.1)
        assert writer.transport.get_write_buffer_size() > 10_000_000
        assert len(first + await read_all(content)) == 30_000_000


async def test_an_empty_body_is_empty():
    async with reply(b"Content-Length: 0\r\n") as (content, _):
        assert await content.readany() == b""
