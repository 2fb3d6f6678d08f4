import asyncio
import base64

import aiohttp
import pytest
from aiohttp import web

from streamkit import BackendError, ConfigError, Request, RequestError, StreamkitError, Text, Usage
from streamkit.core.embeddings import Vectors, pack_vector
from streamkit.testing import serving
from tests.backends.programs import ask, generation
from tests.protocols.calling.replies import delta, fragment, payload

HI = Request.user("Hi")
CHAT = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
BACKENDS = pytest.mark.parametrize("backend", ["chat", "completions", "responses"])


def forever():
    return asyncio.Event().wait()


@BACKENDS
async def test_one_connection_serves_requests_in_turn(upstream, backend):
    model = await upstream.open(backend)
    for _ in range(3):
        await ask(model, HI)
        await asyncio.sleep(0.02)
    assert len(upstream.peers) == 1


async def test_a_connection_that_llama_server_is_about_to_drop_is_not_reused(upstream):
    body = b"data: %b\n\n" % payload(delta("stop"))
    upstream.reply = lambda: web.Response(
        body=body, content_type="text/event-stream", headers={"Server": "llama.cpp"}
    )
    model = await upstream.open()
    for _ in range(3):
        await ask(model, HI)
    assert len(upstream.peers) == 3


@BACKENDS
async def test_128_children_are_in_flight_at_once_and_each_is_sent_once(upstream, backend):
    upstream.script.insert(0, asyncio.Barrier(128).wait)
    children = []
    pipeline = generation(await upstream.open(backend), concurrency=128, watch=children.extend)
    await asyncio.wait_for(pipeline.collect(HI.replace(n=128)), 20)
    assert len(upstream.bodies) == 128
    assert all("n" not in body for body in upstream.bodies)
    assert {child.state for child in children} == {"finished"}


async def test_a_group_has_distinct_call_ids_and_pays_for_each_prompt(upstream):
    usage = {"usage": {"prompt_tokens": 10, "completion_tokens": 2}}
    upstream.script = [fragment("f", "{}", id="same"), delta("tool_calls") | usage]
    answer = await ask(await upstream.open(), HI.replace(n=3))
    assert len({choice.calls[0].id for choice in answer.choices}) == 3
    assert answer.usage == Usage(30, 6)


async def test_a_refused_child_fails_the_group_and_the_rest_are_never_sent(upstream):
    upstream.reply = lambda: web.json_response({"error": {"message": "no"}}, status=403)
    children = []
    with pytest.raises(RequestError, match="no"):
        await generation(await upstream.open(), concurrency=1, watch=children.extend).collect(HI.replace(n=3))
    assert [child.state for child in children] == ["failed", "waiting", "waiting"]
    assert len(upstream.bodies) == 1


@BACKENDS
@pytest.mark.parametrize("streamed", [True, False])
async def test_the_client_gets_the_status_and_message_but_no_key(upstream, monkeypatch, backend, streamed):
    monkeypatch.setenv("UPSTREAM_KEY", "sk-ours\r\n")
    error = {"error": {"message": "sk-ours is over its quota", "code": "quota"}}
    upstream.reply = lambda: web.json_response(error, status=429, headers={"Retry-After": "7"})
    model = await upstream.open(backend, api_key_env="UPSTREAM_KEY")
    async with (
        serving(model) as url,
        aiohttp.ClientSession(headers={"Authorization": "Bearer theirs"}) as client,
    ):
        reply = await client.post(f"{url}/v1/chat/completions", json=CHAT | {"stream": streamed})
        assert (reply.status, reply.headers["Retry-After"]) == (429, "7")
        assert (await reply.json())["error"]["message"] == "[key] is over its quota"
    assert [headers["Authorization"] for headers in upstream.headers] == ["Bearer sk-ours"]


@BACKENDS
async def test_an_error_in_the_first_chunk_comes_before_start(upstream, backend):
    upstream.script = [{"error": {"message": "This model's maximum context length is 8 tokens"}}]
    async with generation(await upstream.open(backend)).stream(HI) as events:
        with pytest.raises(RequestError) as caught:
            await anext(events)
    assert caught.value.code == "context_length_exceeded"


@pytest.mark.parametrize("streamed", [True, False])
async def test_a_client_that_leaves_closes_every_child(upstream, streamed):
    all_sent = asyncio.Barrier(3)
    upstream.script = [delta(content="a"), all_sent.wait, forever]
    async with serving(await upstream.open()) as url, aiohttp.ClientSession() as client:

        async def read():
            async with client.post(
                f"{url}/v1/chat/completions", json=CHAT | {"stream": streamed, "n": 2}
            ) as reply:
                await reply.read()

        reading = asyncio.create_task(read())
        await all_sent.wait()
        reading.cancel()
        await asyncio.wait_for(upstream.hang_ups.get(), 5)
        await asyncio.wait_for(upstream.hang_ups.get(), 5)


async def test_a_stop_string_hangs_up_and_reports_what_was_counted(upstream):
    upstream.script = [delta(content="one, t"), delta(content="wo"), forever]
    answer = await ask(await upstream.open(), HI.replace(stop=("two",)))
    assert (answer.text, answer.usage) == ("one, ", Usage(completion_tokens=2))
    await asyncio.wait_for(upstream.hang_ups.get(), 5)


@pytest.mark.parametrize("before", [[], [delta(content="a")]])
async def test_silence_times_out(upstream, before):
    upstream.script = [*before, forever]
    with pytest.raises(BackendError, match=r"nothing for 0\.05 s") as caught:
        await ask(await upstream.open(idle_timeout=0.05), HI)
    assert caught.value.status == 504


async def test_a_trickle_is_not_silence(upstream):
    upstream.script = [*[delta(content="a"), lambda: asyncio.sleep(0.03)] * 15, delta("stop")]
    assert (await ask(await upstream.open(idle_timeout=0.3), HI)).text == "a" * 15


async def test_a_slow_reader_is_not_silence(upstream):
    resumed = asyncio.Event()
    upstream.script = [delta(content="a"), resumed.wait, delta("stop", content="b")]
    texts = []
    async for event in (await upstream.open(idle_timeout=0.3)).backend.generate(HI):
        if isinstance(event, Text):
            texts.append(event.text)
            await asyncio.sleep(0 if resumed.is_set() else 0.4)
            resumed.set()
    assert texts == ["a", "b"]


async def test_a_broken_connection_is_an_error_unless_the_choice_had_finished(upstream):
    async def fail():
        await asyncio.sleep(0.02)
        raise ConnectionResetError

    model = await upstream.open()
    upstream.script = [delta("stop", content="a"), fail]
    assert (await ask(model, HI)).text == "a"
    upstream.script = [delta(content="a"), fail]
    with pytest.raises(BackendError):
        await ask(model, HI)


@BACKENDS
async def test_an_upstream_that_is_down_opens_and_then_fails_each_request(upstream, backend):
    await upstream.server.close()
    model = await upstream.open(backend)
    with pytest.raises(BackendError, match="cannot connect") as caught:
        await ask(model, HI)
    assert caught.value.status == 502


async def test_an_upstream_that_does_not_stream(upstream):
    calls = [{"function": {"name": "f", "arguments": "{}"}}] * 2
    whole = {"choices": [{"message": {"content": "a", "tool_calls": calls}, "finish_reason": "stop"}]}
    upstream.reply = lambda: web.json_response(whole)
    choice = (await ask(await upstream.open(), HI)).choices[0]
    assert (choice.text, len(choice.calls)) == ("a", 2)


async def test_a_large_conversation_arrives(upstream):
    await ask(await upstream.open(), Request.user("word " * 500_000))
    assert len(upstream.bodies[0]["messages"][0]["content"]) == 2_500_000


@pytest.mark.parametrize(
    ("options", "words"),
    [({"url": "localhost:1"}, "url: must look like"), ({"api_key_env": "NO_SUCH"}, "NO_SUCH is not set")],
)
async def test_mistakes_in_the_table(upstream, options, words):
    with pytest.raises(ConfigError, match=words):
        await upstream.open(**options)


@BACKENDS
async def test_vectors_come_in_either_form_and_any_order(upstream, backend):
    first, second = pack_vector([1, 2]), pack_vector([3, 4])
    rows = [{"index": 1, "embedding": [3, 4.0]}, {"index": 0, "embedding": base64.b64encode(first).decode()}]
    upstream.reply = lambda: web.json_response({"data": rows, "usage": {"prompt_tokens": 5}})
    model = await upstream.open(backend, upstream_model="theirs")
    assert await model.backend.embed(["a", "b"]) == Vectors((first, second), 5)
    assert upstream.bodies == [{"model": "theirs", "input": ["a", "b"], "encoding_format": "base64"}]


@pytest.mark.parametrize(
    "body",
    [{"error": "boom"}, {"data": [{"embedding": "AA=="}]}, {"data": [{"index": 4, "embedding": [1]}]}, []],
)
async def test_broken_vectors_are_an_error(upstream, body):
    upstream.reply = lambda: web.json_response(body)
    with pytest.raises(StreamkitError) as caught:
        await (await upstream.open()).backend.embed(["a"])
    assert caught.value.status == 502
