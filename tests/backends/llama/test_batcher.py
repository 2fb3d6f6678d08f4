import asyncio

import gguf
import numpy as np
import pytest

from streamkit import RequestError
from streamkit.core.embeddings import TextTooLongError
from tests.backends.llama.driving import answer, asking, context, engine, opened, until
from tests.backends.llama.tiny_models import write_model
from tests.support import EMBEDDING_MODEL


@pytest.fixture
async def backend():
    async with opened(EMBEDDING_MODEL) as backend:
        yield backend


def cosine(first, second):
    first, second = np.frombuffer(first, "<f4"), np.frombuffer(second, "<f4")
    return first @ second / np.linalg.norm(first) / np.linalg.norm(second)


async def test_vectors_follow_meaning(backend):
    vectors = await backend.embed(["a cat sleeps", "a kitten naps", "tax law"])
    cat, kitten, tax = vectors.rows
    assert cosine(cat, kitten) > 0.5 > cosine(cat, tax)
    assert len(cat) == 4 * backend.profile.embedding_width
    assert vectors.tokens == 5 + 6 + 4


async def test_concurrent_requests_share_batches_and_each_gets_its_own_vector(backend):
    together = await asyncio.gather(*(backend.embed([f"number {index}"]) for index in range(128)))
    assert context(backend).steps < 64
    for index in (0, 63, 64, 127):
        alone = await backend.embed([f"number {index}"])
        assert cosine(together[index].rows[0], alone.rows[0]) > 0.9999


async def test_a_long_text_is_refused_or_cut_before_its_closing_token(backend):
    with pytest.raises(TextTooLongError, match="input 1 is too long: 302 tokens > 256"):
        await backend.embed(["cat", "cat " * 300])
    assert await backend.embed(["cat " * 300], truncate=True) == await backend.embed(["cat " * 254])


async def test_work_is_dropped_when_its_client_leaves(backend):
    task = asyncio.create_task(backend.embed(["cat " * 200] * 500))
    await until(lambda: context(backend).steps)
    task.cancel()
    await asyncio.wait([task])
    steps = context(backend).steps
    await until(lambda: not engine(backend).queue)
    assert context(backend).steps <= steps + 1


async def test_an_embedding_model_does_not_generate(backend):
    assert backend.profile.embeds and not backend.profile.generates
    with pytest.raises(RequestError, match="makes embeddings"):
        await answer(backend, asking("Hello"))


async def test_a_decoder_that_pools_forgets_each_batch(tmp_path):
    async with opened(write_model(tmp_path, pooling=gguf.PoolingType.LAST)) as backend:
        first = await backend.embed(["ab", "x" * 900, "cd"])
        again = await backend.embed(["cd", "ab"])
    assert cosine(first.rows[0], again.rows[1]) > 0.9999 > cosine(first.rows[0], again.rows[0])


async def test_accents_are_stripped_and_other_marks_are_kept(backend):
    assert await backend.embed(["Café"]) == await backend.embed(["cafe"])
    assert await backend.embed(["한"]) != await backend.embed(["하"])


async def test_a_backlog_goes_through_lanes_and_comes_back_in_order(tmp_path):
    path = write_model(tmp_path, pooling=gguf.PoolingType.MEAN)
    texts = [f"{index} " * (300 if index == 30 else 1 + index % 20) for index in range(60)]
    async with opened(path) as backend:
        expected = await backend.embed(texts)
    async with opened(path, threads=2) as backend:
        found = await backend.embed(texts)
        assert sum(lane.steps for lane in engine(backend)._lanes) > 4
        assert context(backend).steps > 0  # For the text that is too long for a lane.
    assert min(map(cosine, found.rows, expected.rows)) > 0.9999
