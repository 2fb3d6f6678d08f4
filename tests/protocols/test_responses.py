import json

import openai
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamkit import BackendError, Call, Image, Message, Profile, Start, ToolChoice
from streamkit.core.errors import ContextLengthError
from streamkit.core.events import Finish, Logprobs, TokenLogprob
from streamkit.protocols.responses.custom_input import InputReader, whole_input
from streamkit.testing import scripted_model
from tests.protocols.support import (
    CALLING,
    QUESTION,
    SCHEMA,
    assert_history_came_back,
    call_text,
    check_against_spec,
    openai_at,
    read_events,
    tide_script,
)

TOOL = {"type": "function", "name": "tide", "parameters": SCHEMA, "strict": True}
PATCH = {
    "type": "custom",
    "name": "patch",
    "format": {"type": "grammar", "syntax": "lark", "definition": "start: /x+/"},
}
PORTS = {"type": "namespace", "name": "mcp__ports__", "description": "Harbours.", "tools": [TOOL, PATCH]}
AWKWARD = 'a "b"\n\\ é 😀 \u2028'


@pytest.fixture
def ask(serve_models, http):
    """The events of a streamed reply, checked for order, against the spec, and against the whole reply."""

    async def ask(model, keep_alive=5, **body):
        url = await serve_models(model, keep_alive=keep_alive) + "/v1/responses"
        events = await read_events(await http.post(url, json={"input": "Hi", "stream": True, **body}))
        assert [event["sequence_number"] for event in events] == list(range(len(events)))
        assert [event["type"] for event in events[:2]] == ["response.created", "response.in_progress"]
        last = events[-1]["response"]
        for event in (
            events if (last["error"] or {}).get("code") != "context_length_exceeded" else events[:-1]
        ):
            check_against_spec(event)
        if last["status"] != "failed":
            assert last["output"] == [e["item"] for e in events if e["type"] == "response.output_item.done"]
            whole = await (await http.post(url, json={"input": "Hi", **body})).json()
            check_against_spec(whole, "Response")
            assert without_ids(whole) == without_ids(last)
        return events

    return ask


def without_ids(value):
    if isinstance(value, dict):
        unique = ("id", "call_id", "created_at", "completed_at")
        return {key: without_ids(item) for key, item in value.items() if key not in unique}
    return list(map(without_ids, value)) if isinstance(value, list) else value


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_two_turn_tool_conversation(serve_models, streamed):
    model = scripted_model(tide_script)
    client = openai_at(await serve_models(model))

    async def respond(history):
        if not streamed:
            return await client.responses.create(model="m", input=history, tools=[TOOL])
        async with client.responses.stream(model="m", input=history, tools=[TOOL]) as stream:
            return await stream.get_final_response()

    first = await respond([QUESTION])
    assert [item.type for item in first.output] == ["reasoning", "message", "function_call"]
    assert (first.usage.output_tokens, first.store) == (len(CALLING), False)
    result = {"type": "function_call_output", "call_id": first.output[2].call_id, "output": "noon"}
    assert (await respond([QUESTION, *first.output, result])).output_text == "High tide is at noon"
    assert_history_came_back(model.backend.requests[1])


async def test_the_order_of_events(ask):
    events = await ask(
        scripted_model("".join(CALLING)), tools=[TOOL], tool_choice={"type": "function", "name": "tide"}
    )
    kinds = [event["type"].removeprefix("response.") for event in events]

    def item(*inner):
        return ["output_item.added", *inner, "output_item.done"]

    def part(name):
        return item("content_part.added", f"{name}.delta", f"{name}.done", "content_part.done")

    call = item("function_call_arguments.delta", "function_call_arguments.done")
    assert list(dict.fromkeys(kinds[-4:])) == [*call[1:], "completed"]
    assert kinds[2:15] == [*part("reasoning_text"), *part("output_text"), call[0]]


async def test_custom_and_namespaced_tools_round_trip(ask):
    calls = call_text("patch", input=AWKWARD) + call_text("mcp__ports__tide", port="Wick")
    model = scripted_model(list(calls + call_text("mcp__ports__patch", diff="x")))
    tools = [PATCH, {"type": "web_search"}, PORTS]
    events = await ask(model, tools=tools)
    output = events[-1]["response"]["output"]
    assert [(i["type"], i.get("namespace"), i["name"], i.get("input")) for i in output] == [
        ("custom_tool_call", None, "patch", AWKWARD),
        ("function_call", "mcp__ports__", "tide", None),
        ("custom_tool_call", "mcp__ports__", "patch", "x"),
    ]
    deltas = [e["delta"] for e in events if e["type"] == "response.custom_tool_call_input.delta"]
    assert deltas == [*AWKWARD, "x"]
    assert events[-1]["response"]["tools"] == [PATCH, PORTS]
    assert "start: /x+/" in model.backend.requests[0].prompt.text

    results = [{"type": f"{i['type']}_output", "call_id": i["call_id"], "output": "ok"} for i in output]
    await ask(model, tools=tools, input=[QUESTION, *output, *results])
    assert [
        (call.name, json.loads(call.arguments)) for call in model.backend.requests[-1].messages[1].calls
    ] == [
        ("patch", {"input": AWKWARD}),
        ("mcp__ports__tide", {"port": "Wick"}),
        ("mcp__ports__patch", {"input": "x"}),
    ]


async def test_a_custom_tools_regex_is_checked(ask):
    tool = {**PATCH, "format": {"type": "grammar", "syntax": "regex", "definition": "a|b"}}
    for text, status in [("a", "completed"), ("ab", "failed")]:
        events = await ask(scripted_model(call_text("patch", input=text)), tools=[tool])
        assert events[-1]["response"]["status"] == status


@settings(derandomize=True, max_examples=150, database=None, deadline=None)
@given(st.text(st.sampled_from('a"\\\n/é😀\x00u'), max_size=12), st.booleans(), st.integers(1, 9), st.data())
def test_custom_input_is_the_same_however_it_is_cut(text, ascii_only, size, data):
    arguments, reader = json.dumps({"input": text}, ensure_ascii=ascii_only), InputReader()
    assert "".join(reader.feed(arguments[at : at + size]) for at in range(0, len(arguments), size)) == text
    cut_off = arguments[: data.draw(st.integers(len('{"input": "'), len(arguments) - 1))]
    assert text.startswith(whole_input(cut_off, None))


@pytest.mark.parametrize(
    "arguments", ['{"input": "say "hi" now"}', '{"input": "\\ud800 alone"}', "free text"]
)
def test_broken_custom_input_is_handed_over_whole(arguments):
    assert whole_input(arguments, None) == arguments


@pytest.mark.parametrize(
    "script", ["<think>Hm", "Once upon", '<tool_call>\n{"name": "tide", "arguments": {"po']
)
async def test_a_token_limit_is_incomplete(ask, script):
    last = (await ask(scripted_model([script, Finish("length")]), tools=[TOOL]))[-1]
    assert last["type"] == "response.incomplete"
    assert last["response"]["incomplete_details"] == {"reason": "max_output_tokens"}
    assert [item["status"] for item in last["response"]["output"]] == ["incomplete"]


async def test_keep_alives_are_numbered_events_even_in_the_queue(ask):
    events = await ask(scripted_model([0.1, Start, "a", 0.1, "b"]), keep_alive=0.02)
    kinds = [event["type"] for event in events]
    assert kinds.count("response.created") == 1
    assert "response.in_progress" in kinds[kinds.index("response.output_text.delta") :]


@pytest.mark.parametrize(
    ("script", "code"),
    [
        (["a", BackendError("lost")], "server_error"),
        ([0.1, ContextLengthError(9, 8), Start], "context_length_exceeded"),
    ],
)
async def test_a_failure_ends_in_response_failed(ask, script, code):
    *_, error, failed = await ask(scripted_model(script), keep_alive=0.02)
    assert (error["type"], failed["type"]) == ("error", "response.failed")
    assert failed["response"]["error"] == {"code": code, "message": error["message"]}


async def test_logprobs_follow_their_text(ask):
    token = Logprobs((TokenLogprob(b"a", -1.0, (TokenLogprob(b"b", -2.0),)),))
    events = await ask(scripted_model([token, "a", "a", token]), top_logprobs=1)
    [part] = events[-1]["response"]["output"][0]["content"]
    assert [entry["top_logprobs"][0]["token"] for entry in part["logprobs"]] == ["b", "b"]
    assert [entry for e in events if "delta" in e for entry in e["logprobs"]] == part["logprobs"]


async def test_structured_output(serve_models):
    class Tide(pydantic.BaseModel):
        hour: int

    model = scripted_model('{"hour": 12}')
    response = await openai_at(await serve_models(model)).responses.parse(
        model="m", input="?", text_format=Tide
    )
    assert response.output_parsed == Tide(hour=12)
    assert response.text.format.schema_ == model.backend.requests[0].output.schema


async def test_input_is_read_in_all_its_spellings(ask):
    model = scripted_model("ok", profile=Profile(sees_images=True))
    image = {"type": "input_image", "image_url": "data:,x"}
    await ask(
        model,
        instructions="Be brief.",
        input=[
            {"role": "user", "content": [{"type": "input_text", "text": "See"}, image]},
            {"type": "reasoning", "summary": [], "content": None, "encrypted_content": "x"},
            {"type": "web_search_call", "id": "w"},
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]},
            {"type": "function_call", "call_id": "c", "name": "tide", "arguments": "{}"},
            {
                "type": "function_call_output",
                "call_id": "c",
                "output": [{"type": "input_text", "text": "noon"}],
            },
            {"type": "additional_tools", "role": "developer", "tools": [TOOL, PORTS]},
            {"type": "message", "role": "developer", "content": "Late."},
        ],
        tools=[TOOL],
        tool_choice={
            "type": "allowed_tools",
            "mode": "auto",
            "tools": [{"type": "function", "name": "tide"}],
        },
        reasoning={"effort": "low", "summary": "auto"},
        store=True,
        prompt_cache_key="k",
    )
    request = model.backend.requests[0]
    assert request.messages == (
        Message("system", "Be brief."),
        Message("user", ("See", Image("data:,x"))),
        Message("assistant", reasoning="Hm.", calls=(Call("c", "tide"),)),
        Message("tool", "noon", call_id="c"),
        Message("developer", "Late."),
    )
    assert [tool.name for tool in request.tools] == ["tide", "mcp__ports__tide", "mcp__ports__patch"]
    assert (request.tool_choice, request.reasoning_effort) == (ToolChoice("auto", ("tide",)), "low")
    assert (request.origin.protocol, request.origin.unknown_fields) == (
        "responses",
        {"prompt_cache_key": "k"},
    )


@pytest.mark.parametrize(
    ("body", "param", "words"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id", "whole history"),
        ({"background": True}, "background", "stores nothing"),
        ({"input": [{"type": "item_reference", "id": "x"}]}, "input.0", "whole history"),
        ({"input": [{"type": "function_call", "name": "f"}]}, "input.0.call_id", "required"),
        (
            {"input": [{"role": "user", "content": [{"type": "input_file"}]}]},
            "input.0.content.0.type",
            "input_text",
        ),
        ({"input": []}, "input", "at least one"),
        ({"tools": [{"type": "function"}]}, "tools.0.name", "required"),
        ({"tool_choice": {"type": "web_search"}}, "tool_choice", "function or custom"),
        ({"text": {"format": {"type": "json_schema"}}}, "text.format.schema", "missing"),
    ],
)
async def test_refusals_name_their_cause(serve_models, body, param, words):
    client = openai_at(await serve_models(scripted_model("a")))
    with pytest.raises(openai.BadRequestError, match=words) as raised:
        await client.responses.create(**{"model": "m", "input": "Hi", **body})
    assert raised.value.param == param


async def test_a_namespaced_tool_is_chosen_by_its_own_name(ask):
    model = scripted_model(call_text("mcp__ports__tide", port="Wick"))
    await ask(model, tools=[PORTS], tool_choice={"type": "function", "name": "tide"})
    assert model.backend.requests[0].tool_choice == ToolChoice.named("mcp__ports__tide")
