import math

import msgspec
import pytest

from streamkit import BackendError, ConfigError, ContextLengthError, RequestError
from streamkit import operators as op
from streamkit.core.embeddings import EmbeddingRequest
from streamkit.testing import scripted_model
from tests.operators.embedders import counting_model


def stages(model):
    return op.check_inputs(model) | op.batch_inputs(2) | op.embed(model) | op.shorten()


async def embed(model, *texts, **options):
    return await (stages(model) | op.join_batches()).result(EmbeddingRequest.of(*texts, **options))


async def test_batches_are_joined_in_order():
    model, texts = counting_model(), ("a", "b b", "cc", "dddd", "e e e")
    result = await embed(model, *texts, normalize=False)
    assert model.backend.batches == [texts[:2], texts[2:4], texts[4:]]
    assert result.vectors == tuple((3, 4, len(text)) for text in texts)
    assert (result.request.texts, result.tokens) == (texts, 8)


@pytest.mark.parametrize(
    ("options", "vector"),
    [
        ({}, (3 / 13, 4 / 13, 12 / 13)),
        ({"dimensions": 3}, (3 / 13, 4 / 13, 12 / 13)),
        ({"dimensions": 2}, (0.6, 0.8)),
        ({"dimensions": 2, "normalize": False}, (3, 4)),
    ],
)
async def test_a_vector_is_shortened_and_then_normalised(options, vector):
    result = await embed(counting_model(), "twelve chars", **options)
    assert result.vectors[0] == pytest.approx(vector)


async def test_a_zero_vector_stays_zero():
    assert (await embed(counting_model(rows=[(0, 0, 1)]), "a", dimensions=2)).vectors == ((0, 0),)


async def test_the_limits_themselves_are_allowed():
    assert len((await embed(counting_model(), *["é" * 256] * 2048)).vectors) == 2048


@pytest.mark.parametrize(
    ("texts", "dimensions", "cause"),
    [
        ((), None, "input is empty"),
        (("a", ""), None, "input 1 is an empty string"),
        (("a",) * 2049, None, "2049 > 2048"),
        (("é" * 2**19, "a"), None, "1048577 bytes"),
        (("\ud800",), None, "surrogate"),
        ("one string", None, "tuple of strings"),
        (("a",), 0, "from 1 to 3"),
        (("a",), -1, "from 1 to 3"),
        (("a",), 4, "from 1 to 3"),
    ],
)
async def test_a_bad_request_is_refused_before_any_work(texts, dimensions, cause):
    model = counting_model()
    with pytest.raises(RequestError, match=cause):
        await stages(model).collect(EmbeddingRequest(texts=texts, dimensions=dimensions))
    assert model.backend.batches == []


async def test_an_unknown_width_is_checked_on_the_first_batch():
    model = counting_model(width=None)
    with pytest.raises(RequestError, match="from 1 to 3"):
        await embed(model, "a", "b", "c", dimensions=4)
    assert len(model.backend.batches) == 1


async def test_a_long_text_is_named_by_its_place_in_the_whole_request():
    texts = ("a", "b", "c", "word " * 11)
    with pytest.raises(ContextLengthError, match="input 3 is too long: 11 tokens > 10"):
        await embed(counting_model(), *texts)
    assert (await embed(counting_model(), *texts, truncate=True)).tokens == 13


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([(1,)], "1 vectors for 2 inputs"),
        ([(1,)] * 3, "3 vectors for 2 inputs"),
        ([(1,), (1, 2)], "unequal width"),
        ([(), ()], "empty"),
        ([(1,), (math.nan,)], "NaN"),
        ([(math.inf,), (1,)], "infinity"),
    ],
)
async def test_wrong_vectors_are_the_backends_fault(rows, cause):
    with pytest.raises(BackendError, match=cause):
        await embed(counting_model(rows=rows), "a", "b")


async def test_a_chat_model_is_refused():
    with pytest.raises(RequestError, match="not an embedding model"):
        await embed(scripted_model("hi"), "a")


async def test_leaving_early_drops_the_later_batches():
    model = counting_model()
    async with stages(model).stream(EmbeddingRequest.of(*"abcdef")) as batches:
        await anext(batches)
    assert model.backend.batches == [("a", "b")]


async def test_entries_are_numbered_across_batches():
    body = await (stages(counting_model()) | op.encode_embeddings()).result(EmbeddingRequest.of(*"abc"))
    assert [entry["index"] for entry in msgspec.json.decode(msgspec.json.encode(body))["data"]] == [0, 1, 2]


def test_wrong_options_fail_when_the_stage_is_made():
    with pytest.raises(ConfigError, match="at least 1"):
        op.batch_inputs(0)
    with pytest.raises(ConfigError, match="not a protocol for embeddings"):
        op.encode_embeddings("chat")
