import json
import re

import ollama
import pytest

from streamkit import Image, Message, Profile
from streamkit.core.constraint import Json
from streamkit.core.events import Finish, Logprobs, TokenLogprob
from streamkit.testing import scripted_model
from streamkit.testing.backend import RAW_TEXT
from tests.protocols.support import (
    CALLING,
    QUESTION,
    SCHEMA,
    assert_history_came_back,
    ollama_at,
    tide_script,
)

TOOL = {"type": "function", "function": {"name": "tide", "parameters": SCHEMA}}


async def lines(method, stream, **options):
    reply = await method(**{"model": "m:latest", "stream": stream, **options})
    return [line async for line in reply] if stream else [reply]


@pytest.mark.parametrize("stream", [False, True])
async def test_a_two_turn_tool_conversation(serve_models, stream):
    model = scripted_model(tide_script)
    client = ollama_at(await serve_models(model))
    first = await lines(client.chat, stream, messages=[QUESTION], tools=[TOOL])
    *earlier, last = first
    assert not any(line.done for line in earlier)
    assert (last.done, last.done_reason, last.eval_count) == (True, "stop", len(CALLING))
    assert last.total_duration == last.prompt_eval_duration + last.eval_duration and last.eval_duration > 0
    turn = {
        "role": "assistant",
        "thinking": "".join(line.message.thinking or "" for line in first),
        "content": "".join(line.message.content for line in first),
        "tool_calls": [call for line in first for call in line.message.tool_calls or ()],
    }
    history = [QUESTION, turn, {"role": "tool", "tool_name": "tide", "content": "noon"}]
    second = await lines(client.chat, stream, messages=history, tools=[TOOL])
    assert "".join(line.message.content for line in second) == "High tide is at noon"
    assert_history_came_back(model.backend.requests[1])


@pytest.mark.parametrize("stream", [False, True])
async def test_generate(serve_models, stream):
    token = Logprobs((TokenLogprob(b"a", -1.0),))
    model = scripted_model(["<think>Hm.</think>", token, "a\u2028", "b\x85", token, Finish("length")])
    client = ollama_at(await serve_models(model))
    reply = await lines(client.generate, stream, prompt="Hi", system="S", logprobs=True)
    assert "".join(line.response for line in reply) == "a\u2028b\x85"
    assert (reply[0].thinking, reply[-1].done_reason) == ("Hm.", "length")
    assert [entry.token for line in reply for entry in line.logprobs or ()] == ["a", "a"]
    assert model.backend.requests[0].messages == (Message("system", "S"), Message("user", "Hi"))
    await lines(client.generate, stream, prompt="Once", raw=True)
    assert model.backend.requests[1].prompt.text == "Once"


async def test_a_call_that_is_cut_off_is_neither_repaired_nor_lost(serve_models):
    model = scripted_model(['<tool_call>\n{"name": "tide", "arguments": {"port": "Ob', Finish("length")])
    reply = await ollama_at(await serve_models(model)).chat("m", [QUESTION], tools=[TOOL])
    assert reply.message.tool_calls[0].function.arguments == {"INVALID_JSON": '{"port": "Ob'}
    assert reply.done_reason == "length"


async def test_the_body_is_read_in_all_its_spellings(serve_models, http):
    model = scripted_model("{}", name="m:latest", profile=Profile(sees_images=True))
    calls = [{"id": None, "function": {"name": name, "arguments": {}}} for name in "aba"]
    results = [{"role": "tool", "tool_name": "b"}, {"role": "tool"}, {"role": "tool", "tool_name": "a"}]
    body = {
        "model": "m",
        "messages": [{**QUESTION, "images": ["/9j/"]}, {"role": "assistant", "tool_calls": calls}, *results],
        "options": {"num_predict": -1, "seed": -1, "repeat_penalty": 1.1, "num_ctx": 8, "stop": ["x"]},
        "format": "json",
        "think": "high",
    }
    reply = await http.post(f"{await serve_models(model)}/api/chat", data=json.dumps(body))
    assert (reply.content_type, json.loads((await reply.text()).splitlines()[-1])["done"]) == (
        "application/x-ndjson",
        True,
    )
    [request] = model.backend.requests
    question, turn, *answers = request.messages
    assert question.parts[0] == Image("data:image/jpeg;base64,/9j/")
    assert [answer.call_id for answer in answers] == [turn.calls[index].id for index in (1, 0, 2)]
    assert (request.max_tokens, request.sampling.seed, request.sampling.repetition_penalty) == (
        None,
        None,
        1.1,
    )
    assert (request.stop, request.output, request.reasoning_effort) == (("x",), Json(), "high")


async def test_an_empty_request_only_loads(serve_models):
    model = scripted_model("a")
    client = ollama_at(await serve_models(model))
    assert (await client.chat("m")).done_reason == "load"
    assert (await client.generate("m", keep_alive=0)).done_reason == "unload"
    assert not model.backend.requests


async def test_listings(serve_models, http):
    chat = scripted_model(profile=RAW_TEXT.replace(context_length=512))
    url = await serve_models(chat, scripted_model(name="v", profile=Profile(generates=False, embeds=True)))
    client = ollama_at(url)
    assert [entry.model for entry in (await client.list()).models] == ["m", "v"]
    assert (await client.ps()).models[0].context_length == 512
    shown = await client.show("m:latest")
    assert shown.capabilities == ["completion", "tools", "thinking"]
    assert shown.modelinfo[f"{shown.modelinfo['general.architecture']}.context_length"] == 512
    assert (await client.show("v")).capabilities == ["embedding"]
    assert re.fullmatch(r"\d+\.\d+\.\d+", (await (await http.get(f"{url}/api/version")).json())["version"])
    assert [(await http.request(method, url)).status for method in ("HEAD", "GET")] == [200, 200]


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ({"model": "other"}, 404, "other"),
        ({"model": "other", "prompt": ""}, 404, "other"),
        ({"suffix": "x"}, 400, "suffix"),
        ({"context": [1]}, 400, "/api/chat"),
        ({"raw": True, "system": "S"}, 400, "system"),
        ({"raw": True}, 400, "takes conversations"),
    ],
)
async def test_errors_have_ollamas_shape(serve_models, options, status, words):
    client = ollama_at(await serve_models(scripted_model("a", profile=Profile())))
    with pytest.raises(ollama.ResponseError, match=words) as raised:
        await client.generate(**{"model": "m", "prompt": "Hi", **options})
    assert (raised.value.status_code, type(raised.value.error)) == (status, str)
