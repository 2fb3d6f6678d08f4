import openai
import pytest

from streamkit import BackendError, Message, Profile
from streamkit.core.constraint import Regex
from streamkit.core.events import Logprobs, TokenLogprob
from streamkit.testing import scripted_model
from tests.protocols.support import check_against_spec, openai_at
from tests.support import eventually

# The SDK marks Completions as deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")


async def test_a_prompt_list_with_n_and_echo(serve_models):
    # The first prompt is the slowest, and the stop string is in the prompts too.
    model = scripted_model(lambda r: [0.05 * (r.prompt.text == "a."), "-", r.prompt.text.upper(), "more"])
    client = openai_at(await serve_models(model))
    ask = {"model": "m", "prompt": ["a.", "b b.", "c."], "n": 2, "echo": True, "stop": "."}
    expected = [text for text in ("a.-A", "b b.-B B", "c.-C") for _ in range(2)]
    whole = await client.completions.create(**ask)
    check_against_spec(whole.to_dict(), "CreateCompletionResponse")
    assert [(choice.index, choice.text) for choice in whole.choices] == list(enumerate(expected))
    assert (whole.usage.prompt_tokens, whole.usage.completion_tokens) == (8, 12)

    stream = await client.completions.create(**ask, stream=True, stream_options={"include_usage": True})
    *chunks, last = [chunk async for chunk in stream]
    choices = [chunk.choices[0] for chunk in chunks]
    assert ["".join(c.text for c in choices if c.index == index) for index in range(6)] == expected
    assert sorted(c.index for c in choices if c.finish_reason == "stop") == list(range(6))
    assert (last.usage, {chunk.id for chunk in chunks}) == (whole.usage, {last.id})


async def test_one_prompt_that_fails_ends_the_rest(serve_models):
    model = scripted_model(["a", 60.0], [0.01, BackendError("lost")])
    with pytest.raises(openai.InternalServerError, match="lost"):
        await openai_at(await serve_models(model)).completions.create(model="m", prompt=["a", "b"])
    await eventually(lambda: not model.backend.running)


async def test_logprobs_are_columns(serve_models):
    tokens = [
        TokenLogprob(piece, -1.0, (TokenLogprob(b"z", float("-inf")),))
        for piece in (b"ab", b"\xc3", b"\xa9", b"c")
    ]
    model = scripted_model([Logprobs(tuple(tokens[:2])), "ab", Logprobs(tuple(tokens[2:])), "éc"])
    client = openai_at(await serve_models(model))
    whole = await client.completions.create(model="m", prompt="?", logprobs=1)
    check_against_spec(whole.to_dict(), "CreateCompletionResponse")
    columns = whole.choices[0].logprobs
    assert (columns.tokens, columns.text_offset) == (["ab", "bytes:\\xc3", "bytes:\\xa9", "c"], [0, 2, 2, 3])
    assert (columns.token_logprobs[0], columns.top_logprobs[0]) == (-1, {"z": -9999, "ab": -1})
    stream = await client.completions.create(model="m", prompt="?", logprobs=1, stream=True)
    streamed = [chunk.choices[0].logprobs async for chunk in stream]
    assert [offset for part in filter(None, streamed) for offset in part.text_offset] == columns.text_offset


async def test_options(serve_models):
    model = scripted_model("<think>aa")
    client = openai_at(await serve_models(model))
    reply = await client.completions.create(
        model="m", prompt=[1, 2], extra_body={"guided_regex": ".+", "x": 1}
    )
    await client.completions.create(model="m", prompt=[[3]], max_tokens=None)
    first, second = model.backend.requests
    assert reply.choices[0].text == "<think>aa"
    assert (first.prompt.token_ids, first.max_tokens, first.constraint.pattern) == ((1, 2), 16, Regex(".+"))
    assert (first.origin.protocol, first.origin.unknown_fields) == ("completions", {"x": 1})
    assert (second.prompt.token_ids, second.max_tokens) == ((3,), None)


async def test_a_chat_upstream_gets_the_prompt_as_a_message(serve_models):
    model = scripted_model("a", profile=Profile())
    client = openai_at(await serve_models(model))
    assert (await client.completions.create(model="m", prompt="Hi", echo=True)).choices[0].text == "Hia"
    assert model.backend.requests[0].messages == (Message("user", "Hi"),)
    with pytest.raises(openai.BadRequestError, match="not token ids"):
        await client.completions.create(model="m", prompt=[1])


@pytest.mark.parametrize(
    ("options", "param"),
    [
        ({"suffix": "x"}, "suffix"),
        ({"best_of": 3}, "best_of"),
        ({"echo": True, "logprobs": 0}, "echo"),
        ({"echo": True, "prompt": [1]}, "echo"),
        ({"prompt": []}, "prompt"),
        ({"prompt": [1, "a"]}, "prompt"),
        ({"prompt": [-1]}, "prompt"),
        ({"prompt": ["a"] * 17, "n": 128}, "prompt"),
        ({"prompt": ["a", "b"], "n": 0}, "n"),
    ],
)
async def test_refusals_name_their_cause(serve_models, options, param):
    client = openai_at(await serve_models(scripted_model("a")))
    with pytest.raises(openai.BadRequestError) as raised:
        await client.completions.create(**{"model": "m", "prompt": "Hi", **options})
    assert raised.value.param == param
