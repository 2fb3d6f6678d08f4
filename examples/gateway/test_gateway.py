"""One inserted stage covers every generating route, streamed or whole."""

from pathlib import Path

import aiohttp
import pytest

from streamkit.testing import scripted_model

CONFIG = Path(__file__).with_name("streamkit.toml")
CHAT = {"messages": [{"role": "user", "content": "Who do I write to?"}], "max_tokens": 99}
BODIES = {
    "/v1/chat/completions": CHAT,
    "/v1/messages": CHAT,
    "/api/chat": CHAT,
    "/v1/responses": {"input": "Who do I write to?"},
    "/v1/completions": {"prompt": "Write to"},
    "/api/generate": {"prompt": "Who do I write to?"},
}


@pytest.mark.asyncio
@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("route", BODIES)
async def test_an_address_split_over_chunks_never_leaves(serve_models, route, stream):
    url = await serve_models(scripted_model(["Try help", "desk@exa", "mple.", "org today."]), config=CONFIG)
    async with aiohttp.ClientSession(url, raise_for_status=True) as session:
        reply = await session.post(route, json={"model": "m", "stream": stream, **BODIES[route]})
        text = await reply.text()
    assert "[e-mail]" in text
    assert "desk" not in text
    assert "mple." not in text
