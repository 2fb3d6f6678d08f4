import asyncio
import math

import aiohttp
import ollama
import openai
import pytest
import pytest_asyncio

from streamkit import open_model
from streamkit.testing import serving
from tests.protocols.embeddings.reference import LONG, SHORT, TEXTS, agrees
from tests.support import EMBEDDING_MODEL

pytestmark = pytest.mark.asyncio(loop_scope="module")
TOKENS = sum(case["tokens"] for case in SHORT)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def model():
    async with open_model(EMBEDDING_MODEL, name="mini", threads=1) as model:
        yield model


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def url(model):
    async with serving(model) as url:
        yield url


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def create(url):
    async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0) as client:
        yield lambda texts, **options: client.embeddings.create(model="mini", input=texts, **options)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def llama(url):
    async with ollama.AsyncClient(url) as client:
        yield client


async def test_openai_vectors_agree_with_sentence_transformers(create):
    packed, floats = await create(TEXTS), await create(TEXTS, encoding_format="float")
    assert packed.data == floats.data
    for entry, case in zip(packed.data, SHORT, strict=True):
        assert agrees(entry.embedding, case), case["text"]
        assert (len(entry.embedding), math.hypot(*entry.embedding)) == (384, pytest.approx(1))
    assert (packed.model, packed.usage.prompt_tokens, packed.usage.total_tokens) == ("mini", TOKENS, TOKENS)


async def test_dimensions_shorten_and_renormalise(create, llama):
    first = (await create(TEXTS[0], dimensions=32)).data[0].embedding
    second = (await llama.embed("mini", TEXTS[0], dimensions=32)).embeddings[0]
    for vector in (first, second):
        assert (len(vector), math.hypot(*vector)) == (32, pytest.approx(1)) and agrees(vector, SHORT[0])
    with pytest.raises(openai.BadRequestError, match="from 1 to 384"):
        await create("a", dimensions=385)


async def test_concurrent_requests_get_their_own_vectors(create):
    replies = await asyncio.gather(*(create(text) for text in TEXTS * 8))
    assert all(agrees(reply.data[0].embedding, case) for reply, case in zip(replies, SHORT * 8, strict=True))


async def test_ollama_embed_is_normalised(llama):
    reply = await llama.embed("mini:latest", TEXTS)
    for vector, case in zip(reply.embeddings, SHORT, strict=True):
        assert agrees(vector, case) and math.hypot(*vector) == pytest.approx(1)
    assert reply.prompt_eval_count == TOKENS and reply.total_duration > 0


async def test_ollamas_older_route_is_not_normalised(llama):
    vector = (await llama.embeddings("mini", TEXTS[0])).embedding
    assert agrees(vector, SHORT[0]) and math.hypot(*vector) > 2


async def test_only_ollama_embed_cuts_a_long_text(create, llama):
    reply = await llama.embed("mini", LONG["text"])
    assert agrees(reply.embeddings[0], LONG) and reply.prompt_eval_count == 256
    with pytest.raises(openai.BadRequestError, match="input 1 is too long: 402 tokens > 256"):
        await create(["short", LONG["text"]])
    with pytest.raises(ollama.ResponseError, match=r"too long.*400"):
        await llama.embed("mini", LONG["text"], truncate=False)
    with pytest.raises(ollama.ResponseError, match=r"too long.*400"):
        await llama.embeddings("mini", LONG["text"])


async def test_an_upstream_gives_the_same_vectors(url):
    async with (
        open_model(backend="chat", url=f"{url}/v1", upstream_model="mini") as upstream,
        serving(upstream) as gateway,
        openai.AsyncOpenAI(base_url=f"{gateway}/v1", api_key="none", max_retries=0) as client,
    ):
        reply = await client.embeddings.create(model="mini", input=TEXTS, dimensions=100)
    assert all(agrees(entry.embedding, case) for entry, case in zip(reply.data, SHORT, strict=True))
    assert (len(reply.data[0].embedding), reply.usage.total_tokens) == (100, TOKENS)


async def test_the_largest_batch_blocks_nobody_and_ends_when_its_client_leaves(
    model, url, create, monkeypatch
):
    embed, began, dropped = model.backend.embed, asyncio.Event(), asyncio.Event()

    async def watched(texts, **options):
        began.set()
        try:
            return await embed(texts, **options)
        except asyncio.CancelledError:
            dropped.set()
            raise

    monkeypatch.setattr(model.backend, "embed", watched)
    largest = asyncio.create_task(create(["international " * 36] * 2048))
    await began.wait()
    async with aiohttp.ClientSession(url, raise_for_status=True) as session:
        for _ in range(20):
            await (await session.get("/health")).read()
    assert agrees((await create(TEXTS[0])).data[0].embedding, SHORT[0])
    assert not largest.done()
    largest.cancel()
    await asyncio.wait_for(dropped.wait(), 30)
