import asyncio
from contextlib import AsyncExitStack

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from streamkit import open_model
from tests.protocols.calling.replies import payload

TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n\n"
)
HELLO = {"choices": [{"text": "Hello", "delta": {"content": "Hello"}, "finish_reason": "stop"}]}
COMPLETED = {"type": "response.completed", "response": {"usage": {"input_tokens": 3, "output_tokens": 1}}}


class Upstream:
    """Plays `script`, whose steps are chunks or coroutine functions, or else answers with `reply()`."""

    def __init__(self, stack, folder):
        self.script = [HELLO, COMPLETED, b"[DONE]"]
        self.reply = None
        self.listing = {"id": "m"}
        self.bodies, self.headers, self.peers = [], [], set()
        self.hang_ups = asyncio.Queue()
        self._stack, self._folder = stack, folder

    async def open(self, backend="chat", **options):
        if backend == "completions":
            (self._folder / "t.jinja").write_text(TEMPLATE)
            options = {"chat_template": "t.jinja", "folder": self._folder, "bos_token": "<s>", **options}
        table = {"name": "m", "backend": backend, "url": self.url, **options}
        return await self._stack.enter_async_context(open_model(**table))

    async def models(self, _):
        return web.json_response({"data": [self.listing] if self.listing else []})

    async def generate(self, request):
        self.bodies.append(await request.json())
        self.headers.append(request.headers)
        self.peers.add(request.transport.get_extra_info("peername"))
        if self.reply:
            return self.reply()
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        try:
            await response.prepare(request)
            for step in self.script:
                await (step() if callable(step) else response.write(b"data: %b\n\n" % payload(step)))
        except asyncio.CancelledError:
            self.hang_ups.put_nowait(request)
            raise
        return response


@pytest.fixture
async def upstream(tmp_path):
    async with AsyncExitStack() as stack:
        upstream, app = Upstream(stack, tmp_path), web.Application(client_max_size=1 << 24)
        app.add_routes([web.get("/v1/models", upstream.models), web.post("/v1/{api:.*}", upstream.generate)])
        upstream.server = await stack.enter_async_context(TestServer(app))
        upstream.url = str(upstream.server.make_url("/v1"))
        yield upstream
