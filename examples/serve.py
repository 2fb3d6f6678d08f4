"""Mount the prebuilt endpoints in an aiohttp application of your own: `python serve.py [PORT]`."""

import sys
from contextlib import AsyncExitStack

from aiohttp import web

from streamkit import open_model
from streamkit.server import create_app


async def home(_):
    return web.Response(text="The model is under /llm/v1.")


async def make_app():
    opening = open_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    stack = AsyncExitStack()
    app = web.Application()
    app.router.add_get("/", home)
    app.add_subapp("/llm", create_app([await stack.enter_async_context(opening)]))
    app.on_cleanup.append(lambda _: stack.aclose())
    return app


if __name__ == "__main__":
    port = int(sys.argv[1]) if sys.argv[1:] else 8000
    web.run_app(make_app(), host="127.0.0.1", port=port, handler_cancellation=True)
