import json

import openai
import pytest

from streamkit import BackendError, Call, Image, Message, Profile, Start, ToolChoice
from streamkit.core.events import Logprobs, TokenLogprob
from streamkit.testing import scripted_model
from tests.protocols.support import check_against_spec, read_events
from tests.support import HELLO

TOOL = {"type": "function", "function": {"name": "tide", "parameters": {"type": "object"}}}
TURN = '<think>Hm.</think>Looking.<tool_call>{"name": "tide", "arguments": {"port": "Oban"}}</tool_call>'


@pytest.fixture
def connect(serve_models):
    async def connect(model, **options):
        return openai.AsyncOpenAI(
            base_url=f"{await serve_models(model, **options)}/v1", api_key="-", max_retries=0
        )

    return connect


async def test_streamed_and_whole_answers_agree(connect):
    client = await connect(scripted_model(list(TURN)))
    ask = {"model": "m", "messages": HELLO, "tools": [TOOL], "n": 3}
    whole = await client.chat.completions.create(**ask)
    chunks = await client.chat.completions.create(**ask, stream=True, stream_options={"include_usage": True})
    state = openai.lib.streaming.chat.ChatCompletionStreamState()
    async for chunk in chunks:
        state.handle_chunk(chunk)
    for completion in (whole, state.get_final_completion()):
        assert completion.usage.completion_tokens == 3 * len(TURN)
        assert len({choice.message.tool_calls[0].id for choice in completion.choices}) == 3
        for index, choice in enumerate(completion.choices):
            message, function = choice.message, choice.message.tool_calls[0].function
            assert (choice.index, choice.finish_reason, message.role) == (index, "tool_calls", "assistant")
            assert (message.reasoning_content, message.content) == ("Hm.", "Looking.")
            assert (function.name, json.loads(function.arguments)) == ("tide", {"port": "Oban"})


async def test_replies_match_the_published_schemas(serve_models, http):
    url = await serve_models(scripted_model([Logprobs((TokenLogprob(b"<", -0.5),)), *TURN]))
    ask = {"messages": HELLO, "tools": [TOOL], "n": 2, "logprobs": True}
    whole = await http.post(f"{url}/v1/chat/completions", json=ask)
    check_against_spec(await whole.json(), "CreateChatCompletionResponse")
    ask |= {"stream": True, "stream_options": {"include_usage": True}}
    chunks = await read_events(await http.post(f"{url}/v1/chat/completions", json=ask))
    assert chunks[-1]["usage"]["completion_tokens"] == 2 * len(TURN)
    for chunk in chunks:
        check_against_spec(chunk, "CreateChatCompletionStreamResponse")
    check_against_spec(await (await http.get(f"{url}/v1/models")).json(), "ListModelsResponse")


async def test_history_is_read_in_all_its_spellings(connect):
    model = scripted_model("ok", profile=Profile(sees_images=True))
    call = {"id": "c", "type": "function", "function": {"name": "tide", "arguments": {"a": 1}}}
    image = {"type": "image_url", "image_url": {"url": "data:,x"}}
    await (await connect(model)).chat.completions.create(
        model="m",
        messages=[
            {"role": "user", "content": [{"type": "text", "text": "See"}, image]},
            {"role": "assistant", "content": None, "reasoning": "Hm.", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c", "content": "high"},
        ],
        tools=[TOOL],
        tool_choice={"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [TOOL]}},
        max_tokens=5,
        max_completion_tokens=7,
        stop=None,
        extra_body={"new_option": 1},
    )
    [request] = model.backend.requests
    assert request.messages == (
        Message("user", ("See", Image("data:,x"))),
        Message("assistant", reasoning="Hm.", calls=(Call("c", "tide", '{"a":1}'),)),
        Message("tool", "high", call_id="c"),
    )
    assert (request.tool_choice, request.max_tokens) == (ToolChoice("auto", ("tide",)), 7)
    assert request.origin.unknown_fields == {"new_option": 1}


@pytest.mark.parametrize("count", [1, 500])
async def test_logprobs_are_finite(connect, count):
    token = TokenLogprob(b"\xc3", -0.5, (TokenLogprob(b"x", float("-inf")),))
    client = await connect(scripted_model([Logprobs((token,) * count), "é"]))
    reply = await client.chat.completions.create(model="m", messages=HELLO, logprobs=True, top_logprobs=1)
    entry, *others = reply.choices[0].logprobs.content
    assert others == [entry] * (count - 1)
    assert (entry.bytes, entry.logprob, entry.top_logprobs[0].logprob) == ([0xC3], -0.5, -9999)


async def test_the_reasoning_field_can_be_renamed(connect, tmp_path):
    (config := tmp_path / "c.toml").write_text('[protocols.chat]\nreasoning_field = "reasoning"')
    client = await connect(scripted_model(TURN), config=config)
    assert (await client.chat.completions.create(model="m", messages=HELLO)).choices[
        0
    ].message.reasoning == "Hm."


@pytest.mark.parametrize("script", [["a", BackendError("lost")], [0.2, BackendError("lost"), Start]])
async def test_the_sdk_raises_on_a_failure_after_the_headers(connect, script):
    client = await connect(scripted_model(script), keep_alive=0.02)
    chunks = await client.chat.completions.create(model="m", messages=HELLO, stream=True)
    with pytest.raises(openai.APIError, match="lost"):
        async for _ in chunks:
            pass


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"messages": "hi"}, "messages"),
        ({"messages": [{"role": "king"}]}, "messages.0.role"),
        ({"messages": [{"role": "user", "content": [{"type": "input_audio"}]}]}, "messages.0.content.0.type"),
        ({"temperature": "hot"}, "temperature"),
        ({"n": 129}, "n"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"tools": [TOOL], "tool_choice": {"type": "function", "function": {"name": "x"}}}, "tool_choice"),
        ({"functions": [TOOL["function"]]}, "functions"),
        ({"chat_template": "{{ 1 }}"}, "chat_template"),
        ({"guided_regex": "a", "guided_choice": ["a"]}, "guided_choice"),
        ({"tools": [TOOL], "tool_choice": "required", "guided_json": {}}, "guided_json"),
        ({"response_format": {"type": "json_schema"}}, "response_format"),
        ({"logit_bias": {"x": 1}}, "logit_bias"),
        ({"top_logprobs": 2}, "top_logprobs"),
    ],
)
async def test_a_bad_field_is_named(connect, fields, named):
    client = await connect(scripted_model("a"))
    with pytest.raises(openai.BadRequestError) as raised:
        await client.chat.completions.create(model="m", messages=HELLO, stream=True, extra_body=fields)
    assert raised.value.param == named


async def test_models_are_listed_and_unknown_ones_refused(connect):
    client = await connect(scripted_model("a", name="owner/name"))
    assert [model.id async for model in client.models.list()] == ["owner/name"]
    assert (await client.models.retrieve("owner/name")).id == "owner/name"
    assert (await client.chat.completions.create(model="", messages=HELLO)).model == "owner/name"
    with pytest.raises(openai.NotFoundError, match="did you mean"):
        await client.chat.completions.create(model="owner/nam", messages=HELLO)
