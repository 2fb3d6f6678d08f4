"""What must hold on every generating route, as each one's own SDK sees it."""

import json

import anthropic
import ollama
import openai
import pytest

from streamkit import BackendError, Start, open_model
from streamkit.testing import scripted_model, serving
from streamkit.testing.backend import CHAT_TEMPLATE
from tests.protocols.support import QUESTION, SCHEMA, anthropic_at, check_against_spec, ollama_at, openai_at
from tests.support import CHAT_MODEL

# The SDK marks Completions as deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")


async def responses(url, stream):
    client, ask = openai_at(url), {"model": "m", "input": [QUESTION], "max_output_tokens": 16}
    if not stream:
        return (await client.responses.create(**ask)).output_text
    async with client.responses.stream(**ask) as events:
        return "".join([event.delta async for event in events if event.type == "response.output_text.delta"])


async def messages(url, stream):
    client, ask = anthropic_at(url), {"model": "m", "messages": [QUESTION], "max_tokens": 16}
    if not stream:
        return (await client.messages.create(**ask)).content[0].text
    async with client.messages.stream(**ask) as events:
        return "".join([text async for text in events.text_stream])


async def completions(url, stream):
    reply = await openai_at(url).completions.create(model="m", prompt="High tide is", stream=stream)
    return "".join([chunk.choices[0].text async for chunk in reply]) if stream else reply.choices[0].text


async def ollama_chat(url, stream):
    reply = await ollama_at(url).chat("m", [QUESTION], stream=stream)
    return "".join([line.message.content async for line in reply]) if stream else reply.message.content


async def ollama_generate(url, stream):
    reply = await ollama_at(url).generate("m", QUESTION["content"], stream=stream)
    return "".join([line.response async for line in reply]) if stream else reply.response


ENDPOINTS = [responses, messages, completions, ollama_chat, ollama_generate]
every_endpoint = pytest.mark.parametrize("ask", ENDPOINTS)


@every_endpoint
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("script", [["half", BackendError("lost")], [0.05, BackendError("lost"), Start]])
async def test_the_sdk_raises_on_a_failure(serve_models, ask, stream, script):
    url = await serve_models(scripted_model(script), keep_alive=0.01)
    with pytest.raises((openai.APIError, anthropic.APIError, ollama.ResponseError), match="lost"):
        await ask(url, stream)


@every_endpoint
async def test_keep_alives_leave_the_answer_alone(serve_models, ask):
    url = await serve_models(scripted_model([0.05, Start, 0.05, "a", 0.05, "b"]), keep_alive=0.01)
    assert await ask(url, True) == "ab"


@pytest.mark.parametrize(
    ("route", "sign"),
    [
        ("/v1/responses", b"event: response.created"),
        ("/v1/messages", b"event: ping"),
        ("/v1/completions", b": keep-alive"),
        ("/api/chat", b'"content":""'),
        ("/api/generate", b'"response":""'),
    ],
)
async def test_a_queued_request_gets_keep_alives(serve_models, http, route, sign):
    url = await serve_models(scripted_model([60.0, Start]), keep_alive=0.01)
    body = {
        "input": "Hi",
        "prompt": "responses" not in route and "Hi",
        "messages": [QUESTION],
        "stream": True,
    }
    async with http.post(url + route, json=body) as reply:
        assert sign in await reply.content.readline()


async def test_a_stage_inserted_once_applies_everywhere(serve_models, tmp_path):
    config = tmp_path / "streamkit.toml"
    config.write_text('[[insert]]\nstage = { use = "redact", pattern = "secret" }\nafter = "stop_at"\n')
    url = await serve_models(scripted_model(["a sec", "ret"]), config=config)
    assert {await ask(url, stream) for ask in ENDPOINTS for stream in (False, True)} == {"a [redacted]"}


@pytest.mark.parametrize("backend", ["chat", "responses", "completions"])
async def test_every_endpoint_works_on_every_upstream(serve_models, tmp_path, backend):
    (template := tmp_path / "chat.jinja").write_text(CHAT_TEMPLATE)
    options = {"chat_template": str(template)} if backend == "completions" else {}
    upstream = await serve_models(scripted_model(["At ", "noon."]))
    async with (
        open_model(name="m", backend=backend, url=f"{upstream}/v1", **options) as model,
        serving(model) as url,
    ):
        assert {await ask(url, stream) for ask in ENDPOINTS for stream in (False, True)} == {"At noon."}
        counted = await anthropic_at(url).messages.count_tokens(model="m", messages=[QUESTION])
        answered = await anthropic_at(url).messages.create(model="m", messages=[QUESTION], max_tokens=9)
        assert counted.input_tokens == answered.usage.input_tokens > 0


@pytest.fixture
async def real():
    async with open_model(CHAT_MODEL, name="m", threads=1) as model, serving(model) as url:
        yield url


async def test_a_real_model_on_responses(real):
    client, tools = openai_at(real), [{"type": "function", "name": "tide", "parameters": SCHEMA}]
    ask = {"model": "m", "tools": tools, "temperature": 0, "parallel_tool_calls": False}
    async with client.responses.stream(
        input=[QUESTION], tool_choice="required", max_output_tokens=60, **ask
    ) as stream:
        first = await stream.get_final_response()
    [call] = first.output
    assert json.loads(call.arguments)["port"] in ("Oban", "Wick")
    history = [QUESTION, call, {"type": "function_call_output", "call_id": call.call_id, "output": "noon"}]
    second = await client.responses.create(input=history, tool_choice="none", max_output_tokens=6, **ask)
    check_against_spec(second.to_dict(), "Response")
    assert second.output_text
    counted = await client.responses.input_tokens.count(
        model="m", input=history, tools=tools, tool_choice="none"
    )
    assert counted.input_tokens == second.usage.input_tokens

    clock = {
        "type": "custom",
        "name": "set",
        "format": {"type": "grammar", "syntax": "regex", "definition": r"[0-9]{2}h"},
    }
    ask |= {"tools": [clock], "tool_choice": {"type": "custom", "name": "set"}, "max_output_tokens": 60}
    [call] = (await client.responses.create(input="Set noon.", **ask)).output
    assert call.input[:2].isdigit() and call.input[2:] == "h"


async def test_a_real_model_on_messages(real):
    client, ask = anthropic_at(real), {"model": "m", "tools": [{"name": "tide", "input_schema": SCHEMA}]}
    named, greedy = {"type": "tool", "name": "tide"}, {"extra_body": {"temperature": 0}}
    async with client.messages.stream(
        messages=[QUESTION], tool_choice=named, max_tokens=60, **ask, **greedy
    ) as stream:
        first = await stream.get_final_message()
    [use] = first.content
    assert first.stop_reason == "tool_use" and use.input["port"] in ("Oban", "Wick")
    result = {"type": "tool_result", "tool_use_id": use.id, "content": "noon"}
    ask["messages"] = [
        QUESTION,
        {"role": "assistant", "content": [use]},
        {"role": "user", "content": [result]},
    ]
    usage = (await client.messages.create(max_tokens=0, **ask)).usage
    assert usage.output_tokens == 0 < usage.cache_read_input_tokens
    assert (
        await client.messages.count_tokens(**ask)
    ).input_tokens == usage.input_tokens + usage.cache_read_input_tokens


async def test_a_real_model_on_ollama_and_completions(real):
    reply = await ollama_at(real).chat(
        "m", [QUESTION], format=SCHEMA, options={"temperature": 0, "num_predict": 30}
    )
    assert json.loads(reply.message.content)["port"] in ("Oban", "Wick")
    raw = await ollama_at(real).generate(
        "m", "1, 2, 3,", raw=True, options={"temperature": 0, "num_predict": 3}
    )
    client, ask = openai_at(real), {"model": "m", "temperature": 0, "max_tokens": 3}
    [choice] = (await client.completions.create(prompt="1, 2, 3,", logprobs=2, **ask)).choices
    assert raw.response == choice.text == "".join(choice.logprobs.tokens) == " 4,"
    echoed = await client.completions.create(
        prompt=[[504], [504, 1573]], echo=True, **ask | {"max_tokens": 0}
    )
    short, long = (choice.text for choice in echoed.choices)
    assert short and long.startswith(short) and echoed.usage.prompt_tokens == 3
