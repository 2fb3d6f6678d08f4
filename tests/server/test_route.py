import asyncio
import gzip
import json
import sys

import anyio
import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from streamkit import RequestError, Start
from streamkit.server import create_app
from streamkit.testing import scripted_model
from tests.support import HELLO, eventually

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CHAT = "/v1/chat/completions"
WHOLE = {"messages": HELLO}
STREAMED = {"messages": HELLO, "stream": True}


@pytest.mark.parametrize(
    ("body", "headers", "status", "message"),
    [
        (b"{", {}, 400, "not valid JSON"),
        (b'{"a": "\xff"}', {}, 400, "not valid JSON"),
        (b"[]", {}, 400, "must be a JSON object"),
        (b'{"a":' + b"[" * 200 + b"]" * 200 + b"}", {}, 400, "128 levels"),
        (b"[" * 50_000, {}, 400, "128 levels"),
        (b" " * 60_001, {}, 413, "60000 bytes"),
        (gzip.compress(b" " * 5_000_000), {"Content-Encoding": "gzip"}, 413, "60000 bytes"),
        (b"not gzip", {"Content-Encoding": "gzip"}, 400, "Content-Encoding"),
    ],
    ids=range(8),
)
async def test_a_bad_body_is_refused_with_its_cause(serve_models, http, body, headers, status, message):
    url = await serve_models(scripted_model("a"), max_body_bytes=60_000)
    reply = await http.post(url + CHAT, data=body, headers=headers)
    assert reply.status == status
    assert message in (await reply.json())["error"]["message"]


async def test_a_compressed_body_with_a_byte_order_mark_is_read(serve_models, http):
    url = await serve_models(scripted_model("a"))
    body = zstd.compress(json.dumps(WHOLE).encode("utf-8-sig"))
    assert (await http.post(url + CHAT, data=body, headers={"Content-Encoding": "zstd"})).status == 200


async def test_a_refusal_before_admission_keeps_its_status(serve_models, http):
    url = await serve_models(scripted_model(RequestError("slow down", status=429, retry_after=2.5)))
    reply = await http.post(url + CHAT, json=STREAMED)
    assert (reply.status, reply.headers["Retry-After"], reply.content_type) == (429, "3", "application/json")


@pytest.mark.parametrize("body", [WHOLE, STREAMED])
async def test_a_bug_is_an_error_that_shows_no_detail(serve_models, http, caplog, body):
    url = await serve_models(scripted_model(["a", KeyError("detail")]))
    text = await (await http.post(url + CHAT, json=body)).text()
    assert "internal error" in text
    assert "[DONE]" not in text
    assert "detail" not in text
    assert "detail" in caplog.text


@pytest.mark.parametrize(("interval", "expected"), [(0.02, True), (0, False)])
async def test_keep_alives_flow_while_queued(serve_models, http, interval, expected):
    url = await serve_models(scripted_model([0.2, Start, "a"]), keep_alive=interval)
    text = await (await http.post(url + CHAT, json=STREAMED)).text()
    assert text.startswith(": keep-alive\n\n") is expected
    assert text.endswith("[DONE]\n\n")


async def test_a_keep_alive_comes_within_its_interval_of_the_last_token(serve_models, http):
    url = await serve_models(scripted_model(["a", 0.7, "b"]), keep_alive=0.4)
    assert ": keep-alive" in await (await http.post(url + CHAT, json=STREAMED)).text()


@pytest.mark.parametrize("body", [WHOLE, STREAMED])
@pytest.mark.parametrize("script", [[600.0, Start], ["a", 600.0]])
async def test_a_disconnect_stops_the_work(serve_models, http, body, script):
    model = scripted_model(script)
    url = await serve_models(model)

    async def ask():
        async with http.post(url + CHAT, json={**body, "n": 2}) as reply:
            await reply.read()

    asking = asyncio.create_task(ask())
    await eventually(lambda: model.backend.running == 2)
    asking.cancel()
    await eventually(lambda: model.backend.running == 0)
    assert 'status="499"} 1.0' in await (await http.get(f"{url}/metrics")).text()


async def test_a_client_that_stops_reading_is_dropped(serve_models, http):
    model = scripted_model(["x" * 4000] * 100_000)
    url = await serve_models(model, client_timeout=0.2)
    async with http.post(url + CHAT, json=STREAMED):
        await eventually(lambda: model.backend.running == 0)
    metrics = await (await http.get(f"{url}/metrics")).text()
    [sent] = [
        line for line in metrics.splitlines() if line.startswith('streamkit_tokens_total{kind="completion"')
    ]
    assert float(sent.split()[-1]) < 10_000


async def test_a_client_that_reads_slowly_is_kept(serve_models):
    model = scripted_model(["x" * 4000] * 100_000)
    port = int((await serve_models(model, client_timeout=0.6)).rpartition(":")[2])
    reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=8192)
    data = json.dumps(STREAMED)
    writer.write(
        f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n\r\n{data}".encode()
    )
    for _ in range(100):
        await reader.readexactly(16_000)
        await asyncio.sleep(0.02)
    assert model.backend.running == 1
    writer.close()


async def test_a_full_server_says_when_to_retry(serve_models, http):
    url = await serve_models(scripted_model(["a", 600.0]), max_requests=1)
    async with http.post(url + CHAT, json=STREAMED):
        reply = await http.post(url + CHAT, json=STREAMED)
    assert (reply.status, reply.headers["Retry-After"]) == (503, "1")


async def test_metrics_count_what_happened(serve_models, http):
    url = await serve_models(scripted_model(['<tool_call>{"name": "f", ', '"arguments": {}}</tool_call>']))
    await http.post(url + CHAT, json={**WHOLE, "tools": [{"function": {"name": "f"}}]})
    await http.post(url + CHAT, json={**WHOLE, "model": "x"})
    lines = (await (await http.get(f"{url}/metrics")).text()).splitlines()
    assert {
        'streamkit_requests_total{endpoint="chat",model="m",status="200"} 1.0',
        'streamkit_errors_total{model="",status="404"} 1.0',
        'streamkit_tokens_total{kind="completion",model="m"} 2.0',
        'streamkit_tool_calls_total{model="m"} 1.0',
        'streamkit_time_to_first_token_seconds_count{model="m"} 1.0',
    } <= set(lines)


async def test_health_shows_a_failed_engine(serve_models, http):
    broken = scripted_model(name="broken")
    vars(broken.backend).update(failure="out of memory", waiting=0)
    reply = await http.get(f"{await serve_models(scripted_model(), broken)}/health")
    assert reply.status == 503
    assert (await reply.json())["models"] == {
        "m": {"state": "ready"},
        "broken": {"state": "failed", "error": "out of memory"},
    }


async def test_mounts_in_another_application_with_its_own_body_limit():
    app = web.Application(client_max_size=10)
    app.add_subapp("/llm", create_app([scripted_model("a")]))
    async with TestClient(TestServer(app)) as client:
        reply = await client.post(f"/llm{CHAT}", json=WHOLE)
        assert (await reply.json())["choices"][0]["message"]["content"] == "a"


async def test_mounts_behind_a_middleware_that_reads_the_body():
    @web.middleware
    async def audit(request, handler):
        assert await request.json() == WHOLE
        return await handler(request)

    app = web.Application(middlewares=[audit])
    app.add_subapp("/llm", create_app([scripted_model("a")]))
    async with TestClient(TestServer(app)) as client:
        assert (await client.post(f"/llm{CHAT}", json=WHOLE)).status == 200


@pytest.mark.parametrize(
    ("sent", "read"),
    [
        ("cut \ud83d", "cut \ufffd"),
        ("\ude00😀\ud83d😀\ude00", "\ufffd😀\ufffd😀\ufffd"),
        ("\\ud83d\ude00 \\\ud83d", "\\ud83d\ufffd \\\ufffd"),
    ],
    ids=range(3),
)
async def test_half_a_character_does_not_end_a_conversation(serve_models, http, sent, read):
    model = scripted_model("a")
    body = {"messages": [{"role": "user", "content": sent}]}
    assert (await http.post(await serve_models(model) + CHAT, json=body)).status == 200
    assert model.backend.requests[0].messages[0].text == read


async def test_a_whole_number_may_be_written_with_a_point(serve_models, http):
    model = scripted_model("a")
    url = await serve_models(model)
    assert (await http.post(url + CHAT, json={**WHOLE, "max_tokens": 5.5})).status == 400
    await http.post(url + "/api/chat", json={**WHOLE, "options": {"num_predict": 5.0, "top_p": 1.0}})
    [request] = model.backend.requests
    assert (repr(request.max_tokens), repr(request.sampling.top_p)) == ("5", "1.0")


async def test_a_long_reply_is_written_in_pieces(serve_models, http):
    url = await serve_models(scripted_model(lambda request: request.prompt.text))
    prompts = [f"{number}\u2028" for number in range(150)]
    reply = await http.post(url + "/v1/completions", json={"prompt": prompts})
    assert reply.content_length is None
    assert [choice["text"] for choice in (await reply.json())["choices"]] == prompts


async def test_a_deadline_of_the_mounting_application_lets_the_backend_clean_up():
    model, cleaned = scripted_model(), asyncio.Event()

    async def generate(request):
        try:
            yield Start(request)
            await asyncio.sleep(600)
        finally:
            with anyio.CancelScope(shield=True):
                await asyncio.sleep(0.02)
                cleaned.set()

    @web.middleware
    async def deadline(request, handler):
        with anyio.move_on_after(0.2):
            return await handler(request)
        request.transport.abort()
        return web.Response()

    model.backend.generate = generate
    app = create_app([model])
    app.middlewares.append(deadline)
    async with TestClient(TestServer(app)) as client, client.post(CHAT, json=STREAMED):
        await eventually(cleaned.is_set)
