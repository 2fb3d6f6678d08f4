"""Seeded damage to valid bodies, on every route, must never give a 500."""

import copy
import json
import random

import pytest
from pydantic import ValidationError

from streamkit import open_model
from streamkit.pipelines import load_endpoints
from streamkit.protocols.chat.wire import ChatBody
from streamkit.testing import scripted_model, serving
from tests.support import CHAT_MODEL, EMBEDDING_MODEL

SCHEMA = {"type": "object", "properties": {"a": {"type": "string", "maxLength": 3}}, "required": ["a"]}
FUNCTION = {"name": "f", "description": "d", "parameters": SCHEMA}
CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": '{"a": "b"}'}}
SAMPLING = {"temperature": 0.5, "top_p": 0.9, "top_k": 5, "seed": 1, "stop": ["x"]}
OPENAI = {"n": 2, "max_tokens": 2, "logit_bias": {"5": 1}, "stream": True, **SAMPLING}
USER = {"role": "user", "content": [{"type": "text", "text": "Hi"}]}
MESSAGES = {
    "max_tokens": 2,
    "system": [{"type": "text", "text": "s"}],
    "messages": [
        USER,
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "f", "input": {"a": "b"}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "r"}]},
    ],
    "tools": [{"name": "f", "input_schema": SCHEMA}],
    "tool_choice": {"type": "tool", "name": "f"},
    "thinking": {"type": "enabled", "budget_tokens": 1},
}
OLLAMA = {"options": {"num_predict": 2, **SAMPLING}, "format": SCHEMA, "think": False}
BODIES = {
    "/v1/chat/completions": {
        "messages": [
            USER,
            {"role": "assistant", "tool_calls": [CALL]},
            {"role": "tool", "tool_call_id": "c"},
        ],
        "tools": [{"type": "function", "function": FUNCTION}],
        "tool_choice": "required",
        "response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": SCHEMA}},
        "chat_template_kwargs": {"enable_thinking": True},
        "logprobs": True,
        "top_logprobs": 1,
        **OPENAI,
    },
    "/v1/completions": {"prompt": ["a", "b"], "logprobs": 1, "guided_regex": "a+", **OPENAI},
    "/v1/responses": {
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
            {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "c", "output": "r"},
        ],
        "tools": [{"type": "function", **FUNCTION}, {"type": "custom", "name": "g"}],
        "text": {"format": {"type": "json_schema", "name": "n", "schema": SCHEMA}},
        "max_output_tokens": 2,
    },
    "/v1/messages": MESSAGES,
    "/v1/messages/count_tokens": MESSAGES,
    "/api/chat": {
        "messages": [{"role": "user", "content": "Hi"}],
        "tools": [{"function": FUNCTION}],
        **OLLAMA,
    },
    "/api/generate": {"prompt": "Hi", "system": "s", **OLLAMA},
    "/api/show": {},
    "/v1/responses/input_tokens": {"input": "Hi", "tools": [{"type": "function", **FUNCTION}]},
    "/v1/embeddings": {"model": "vectors", "input": ["a"], "dimensions": 2, "encoding_format": "base64"},
    "/api/embed": {"model": "vectors", "input": ["a"], "dimensions": 2, "truncate": True},
    "/api/embeddings": {"model": "vectors", "prompt": "a"},
}
ODD = [
    None,
    True,
    0,
    -1,
    2**31,
    2**63,
    10**30,
    1e308,
    1e-320,
    "",
    " ",
    "\x00",
    "(",
    "é" * 300,
    [],
    [[]],
    [None],
    [1],
]
ODD += [{}, {"": {}}, {"type": "x"}, {"type": []}, {"$ref": "#"}, {"$ref": "#/nowhere"}, "<|im_end|>"]


def damaged(body, chance):
    body = copy.deepcopy(body)
    places, pending = [], [body]
    for node in pending:
        for key in node if isinstance(node, dict) else range(len(node)):
            # Without its limit a real model would write for minutes.
            if key not in ("max_tokens", "max_output_tokens", "num_predict", "options"):
                places.append((node, key))
            if isinstance(node[key], dict | list):
                pending.append(node[key])
    node, key = chance.choice(places)
    if chance.random() < 0.15:
        del node[key]
    else:
        node[key] = chance.choice(ODD)
    return body


def test_every_route_has_a_body():
    routes = {route for endpoint in load_endpoints().values() for route in endpoint.routes}
    assert {route.removeprefix("POST ") for route in routes if route.startswith("POST")} == set(BODIES)


@pytest.mark.parametrize(("model", "count"), [("m", 200), ("real", 25)])
async def test_no_body_gives_a_500(http, model, count):
    async with (
        open_model(CHAT_MODEL, name="real", threads=1) as real,
        open_model(EMBEDDING_MODEL, name="vectors", threads=1) as vectors,
        serving(scripted_model("a"), real, vectors) as url,
    ):
        for route, valid in BODIES.items():
            chance = random.Random(route + model)
            for body in (damaged({"model": model, **valid}, chance) for _ in range(count)):
                reply = await http.post(url + route, json=body)
                text = await reply.text()
                assert reply.status != 500 and "internal error" not in text, (route, json.dumps(body), text)


@pytest.mark.parametrize("fields", [{"messages": [1] * 9}, {"messages": [USER], "tools": [{}] * 9}])
def test_checking_stops_at_a_lists_first_wrong_item(fields):
    with pytest.raises(ValidationError) as raised:
        ChatBody.model_validate(fields)
    assert raised.value.error_count() == 1
