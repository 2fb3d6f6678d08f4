import base64
import json
import struct

import aiohttp
import jsonschema
import pytest

from streamkit.testing import scripted_model, serving
from tests.operators.embedders import counting_model
from tests.support import ROOT

OPENAI, EMBED, OLDER = "/v1/embeddings", "/api/embed", "/api/embeddings"
SPEC = ROOT.parent / "shared" / "specs" / "openai-schemas.json"


@pytest.fixture
def model():
    return counting_model()


@pytest.fixture
async def post(model):
    async with (
        serving(model, scripted_model("hi", name="chat")) as url,
        aiohttp.ClientSession(url) as session,
    ):

        async def post(route, **body):
            async with session.post(route, data=aiohttp.BytesPayload(json.dumps(body).encode())) as reply:
                return reply.status, await reply.json()

        yield post


def message(route, body):
    """Each route has its own API's error shape."""
    text = body["error"]["message"] if route == OPENAI else body["error"]
    assert isinstance(text, str)
    return text


async def test_base64_is_little_endian_float32(post):
    _, body = await post(OPENAI, input="a b", dimensions=2, encoding_format="base64", user="ignored")
    embedding = base64.b64encode(struct.pack("<2f", 0.6, 0.8)).decode()
    assert body == {
        "object": "list",
        "data": [{"object": "embedding", "index": 0, "embedding": embedding}],
        "model": "counter",
        "usage": {"prompt_tokens": 2, "total_tokens": 2},
    }


@pytest.mark.skipif(not SPEC.exists(), reason="OpenAI's schemas are not beside the checkout")
async def test_the_reply_fits_openais_schema(post):
    _, body = await post(OPENAI, input=["a"] * 100, encoding_format=None, dimensions=None)
    jsonschema.validate(body, json.loads(SPEC.read_bytes()) | {"$ref": "#/$defs/CreateEmbeddingResponse"})


@pytest.mark.parametrize("route", [OPENAI, EMBED])
@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"input": ["a", ""]}, "input 1 is an empty string"),
        ({"input": ["a"] * 2049}, "2049 > 2048"),
        ({"input": "é" * 2**19 + "a"}, "too large"),
        ({"input": "a", "dimensions": 0}, "dimensions must be from 1 to 3"),
        ({"input": "a", "dimensions": 4}, "dimensions must be from 1 to 3"),
        ({"input": "a", "dimensions": "2"}, "dimensions"),
        ({"input": [1, 2]}, "check_embedding_ctx_length=False"),
        ({"input": [[1, 2], [3]]}, "check_embedding_ctx_length=False"),
        ({"input": 7}, "a string or a list of strings"),
        ({"input": ["a", None]}, "a string or a list of strings"),
        ({"input": [[]]}, "a string or a list of strings"),
        ({"input": {"text": "a"}}, "a string or a list of strings"),
        ({"input": "a", "model": "chat"}, "counter"),
    ],
)
async def test_bad_input_is_a_400_before_any_work(post, model, route, body, cause):
    status, reply = await post(route, **{"model": "counter"} | body)
    assert status == 400 and cause in message(route, reply)
    assert model.backend.batches == []


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({}, "input"),
        ({"input": ""}, "input"),
        ({"input": []}, "input"),
        ({"input": "a", "encoding_format": "int8"}, "encoding_format"),
    ],
)
async def test_openai_names_the_wrong_field(post, body, param):
    status, reply = await post(OPENAI, **body)
    assert (status, reply["error"]["param"]) == (400, param)


@pytest.mark.parametrize("body", [{}, {"input": ""}, {"input": []}])
async def test_ollama_takes_no_text_as_a_request_to_load(post, body):
    assert await post(EMBED, model="counter", **body) == (200, {"model": "counter", "embeddings": []})
    assert await post(OLDER, model="counter", prompt="") == (200, {"embedding": []})
    assert (await post(EMBED, model="other", **body))[0] == 404


async def test_the_older_route_has_the_same_size_limit(post):
    status, reply = await post(OLDER, model="counter", prompt="a" * (2**20 + 1))
    assert status == 400 and "too large" in reply["error"]


@pytest.mark.parametrize("route", [OPENAI, EMBED, OLDER])
async def test_an_unknown_model_is_a_404_and_a_missing_vector_a_500(post, model, route):
    status, reply = await post(route, model="other", input="a", prompt="a")
    assert status == 404 and "other" in message(route, reply)
    model.backend.rows = []
    status, reply = await post(route, model="counter", input="a", prompt="a")
    assert status == 500 and "0 vectors for 1 inputs" in message(route, reply)
