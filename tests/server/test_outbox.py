import asyncio
import json
from unittest.mock import Mock

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from streamkit import BackendError
from streamkit.server import create_app
from streamkit.server.outbox import Outbox
from streamkit.testing import scripted_model
from tests.support import HELLO

CHAT = "/v1/chat/completions"
STREAMED = {"messages": HELLO, "stream": True}
WORDS = [f"w{number} " for number in range(100)]


def transport(closing=False):
    return Mock(spec=asyncio.Transport, **{"is_closing.return_value": closing})


async def read(reply):
    """The content, and the last frame."""
    *frames, last = [line[6:] for line in (await reply.text()).split("\n") if line]
    return "".join(json.loads(frame)["choices"][0]["delta"].get("content", "") for frame in frames), last


async def test_frames_leave_before_the_event_loop_rests():
    outbox, gone, first, second = Outbox(), transport(closing=True), transport(), transport()
    for each in (gone, first, second):
        outbox.post(each, b"0123456789")
    await asyncio.sleep(0)
    gone.write.assert_not_called()
    first.write.assert_called_once_with(b"a\r\n0123456789\r\n")
    second.write.assert_called_once()


async def test_a_stream_that_is_alone_is_not_held_for_the_event_loop():
    outbox, only = Outbox(), transport()
    outbox.post(only, b"a")
    for count in (2, 3):
        outbox.post(only, b"a")
        assert only.write.call_count == count


@pytest.mark.parametrize(("ending", "last"), [([], "[DONE]"), ([BackendError("boom")], "boom")])
async def test_streams_that_take_turns_each_get_all_their_text_before_the_end(
    serve_models, http, ending, last
):
    def script(request):
        return [step for word in WORDS for step in (0.001, request.messages[0].text + word)] + ending

    url = await serve_models(scripted_model(script))

    async def ask(name):
        body = {**STREAMED, "messages": [{"role": "user", "content": name}]}
        text, end = await read(await http.post(url + CHAT, json=body))
        assert text == "".join(name + word for word in WORDS)
        assert last in end

    await asyncio.gather(*(ask(f"client{number}") for number in range(50)))


async def test_a_proxy_that_speaks_http_1_0_gets_no_chunks(serve_models):
    url = await serve_models(scripted_model(WORDS))
    async with aiohttp.ClientSession(version=aiohttp.HttpVersion10) as session:
        assert await read(await session.post(url + CHAT, json=STREAMED)) == ("".join(WORDS), "[DONE]")


async def test_the_application_that_mounts_us_may_compress(monkeypatch):
    prepare = web.StreamResponse.prepare

    async def compressed(response, request):
        response.enable_compression()
        return await prepare(response, request)

    monkeypatch.setattr(web.StreamResponse, "prepare", compressed)
    async with TestClient(TestServer(create_app([scripted_model(WORDS)]))) as client:
        assert await read(await client.post(CHAT, json=STREAMED)) == ("".join(WORDS), "[DONE]")
