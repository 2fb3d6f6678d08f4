import anthropic
import pytest

from streamkit import Call, Image, Message, Profile, ToolChoice
from streamkit.core.constraint import Json
from streamkit.core.errors import ContextLengthError, OverloadedError
from streamkit.core.events import Finish, Usage
from streamkit.protocols.calling.errors import upstream_error
from streamkit.testing import scripted_model
from tests.protocols.support import (
    CALLING,
    QUESTION,
    SCHEMA,
    anthropic_at,
    assert_history_came_back,
    read_events,
    tide_script,
)

TOOL = {"name": "tide", "input_schema": SCHEMA}
BROKEN_CALL = '<tool_call>\n{"name": "tide", "arguments": {"port": "Ob'


@pytest.fixture(params=["whole", "streamed"])
def connect(request, serve_models):
    async def connect(model):
        client = anthropic_at(await serve_models(model))

        async def ask(**options):
            options = {"model": "m", "max_tokens": 99, "messages": [QUESTION], **options}
            if request.param == "whole":
                return await client.messages.create(**options)
            async with client.messages.stream(**options) as stream:
                return await stream.get_final_message()

        return ask

    return connect


@pytest.mark.parametrize("choice", [{"type": "auto"}, {"type": "tool", "name": "tide"}])
async def test_a_two_turn_tool_conversation(connect, choice):
    model = scripted_model(tide_script)
    ask = await connect(model)
    first = await ask(tools=[TOOL], tool_choice=choice)
    thinking, text, use = first.content
    assert (thinking.thinking, text.text, use.input) == ("Look it up.", "One moment.", {"port": "Oban"})
    assert thinking.signature
    assert (first.stop_reason, first.usage.output_tokens) == ("tool_use", len(CALLING))
    result = {"type": "tool_result", "tool_use_id": use.id, "content": "noon"}
    history = [
        QUESTION,
        {"role": "assistant", "content": first.content},
        {"role": "user", "content": [result]},
    ]
    second = await ask(tools=[TOOL], messages=history)
    assert (second.content[0].text, second.stop_reason) == ("High tide is at noon", "end_turn")
    assert_history_came_back(model.backend.requests[1])


async def test_the_order_of_events(serve_models, http):
    url = await serve_models(scripted_model(CALLING))
    body = {"max_tokens": 9, "messages": [QUESTION], "tools": [TOOL], "stream": True}
    events = await read_events(await http.post(f"{url}/v1/messages?beta=true", json=body))
    blocks = [(f"content_block_{step}", index) for index in range(3) for step in ("start", "delta", "stop")]
    expected = [("message_start", None), *blocks, ("message_delta", None), ("message_stop", None)]
    assert list(dict.fromkeys((event["type"], event.get("index")) for event in events)) == expected
    assert events[0]["message"]["usage"]["input_tokens"] == events[-2]["usage"]["input_tokens"] > 0


@pytest.mark.parametrize(
    ("script", "reason", "sequence"),
    [
        (["a EN", "D b"], "stop_sequence", "END"),
        (["a", Finish("length")], "max_tokens", None),
        (["a", Finish("content_filter")], "refusal", None),
        ([BROKEN_CALL, Finish("length")], "max_tokens", None),
        ([BROKEN_CALL], "schema_enforcement_failed", None),
        ([], "end_turn", None),
    ],
)
async def test_stop_reasons(connect, script, reason, sequence):
    message = await (await connect(scripted_model(script)))(stop_sequences=["END"], tools=[TOOL])
    assert (message.stop_reason, message.stop_sequence) == (reason, sequence)


async def test_cached_tokens_are_counted_apart(connect):
    usage = (await (await connect(scripted_model(["a", Usage(10, 1, cached_tokens=7)])))()).usage
    assert (usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens) == (3, 7, 1)


async def test_a_final_assistant_turn_is_continued(connect):
    model = scripted_model(" noon.")
    message = await (await connect(model))(messages=[QUESTION, {"role": "assistant", "content": "At"}])
    assert model.backend.requests[0].prompt.text.endswith("assistant\nAt")
    assert message.content[0].text == " noon."


async def test_the_body_is_read_in_all_its_spellings(connect):
    model = scripted_model("{}", profile=Profile(sees_images=True))
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA=="}}
    document = {"type": "document", "title": "T", "source": {"type": "text", "data": "D"}}
    use = {"type": "tool_use", "id": "c", "name": "tide", "input": {}}
    result = {
        "type": "tool_result",
        "tool_use_id": "c",
        "is_error": True,
        "content": [{"type": "text", "text": "no"}],
    }
    ask = await connect(model)
    await ask(
        system=[
            {"type": "text", "text": "x-anthropic-billing-header: cch=1;"},
            {"type": "text", "text": "S"},
        ],
        messages=[
            {"role": "user", "content": [image, document]},
            {"role": "assistant", "content": [{"type": "redacted_thinking", "data": "x"}, use]},
            {"role": "user", "content": [result, {"type": "text", "text": "Again"}]},
            {"role": "system", "content": "Late"},
        ],
        tools=[{"type": "web_search_20250305", "name": "web_search"}, {**TOOL, "defer_loading": True}],
        tool_choice={"type": "none", "disable_parallel_tool_use": True},
        thinking={"type": "enabled", "budget_tokens": 5},
        output_config={"effort": "low", "format": {"type": "json_schema", "schema": {"type": "object"}}},
    )
    [request] = model.backend.requests
    assert request.messages == (
        Message("system", "S"),
        Message("user", (Image("data:image/png;base64,AA=="), "T", "D")),
        Message("assistant", calls=(Call("c", "tide"),)),
        Message("tool", ("Error:", "no"), call_id="c"),
        Message("user", "Again"),
        Message("system", "Late"),
    )
    assert [tool.name for tool in request.tools] == ["tide"]
    assert (request.tool_choice, request.parallel_tool_calls) == (ToolChoice("none"), False)
    assert (request.thinking, request.reasoning_budget, request.reasoning_effort) == (True, 5, "low")
    assert request.output == Json({"type": "object"})


PDF = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "AA=="}}


@pytest.mark.parametrize(
    ("script", "options", "status", "kind", "words"),
    [
        ("a", {"model": "other"}, 404, "not_found_error", "other"),
        (
            "a",
            {"messages": [{"role": "user", "content": [PDF]}]},
            400,
            "invalid_request_error",
            "messages.0.content.0",
        ),
        (
            "a",
            {"tools": [{"type": "bash_20250124", "name": "bash"}]},
            400,
            "invalid_request_error",
            "bash_2025",
        ),
        (
            ContextLengthError(9, 8),
            {},
            400,
            "invalid_request_error",
            "prompt is too long: 9 tokens > 8 maximum",
        ),
        (OverloadedError("busy"), {}, 503, "overloaded_error", "busy"),
    ],
)
async def test_errors_have_anthropics_shape(connect, script, options, status, kind, words):
    with pytest.raises(anthropic.APIStatusError, match=words) as raised:
        await (await connect(scripted_model(script)))(**options)
    error = raised.value
    assert (error.status_code, error.body["type"], error.body["error"]["type"]) == (status, "error", kind)


async def test_a_backend_without_a_tokenizer_is_asked_for_its_count(serve_models):
    model = scripted_model([Usage(42)], [Usage()])
    client = anthropic_at(await serve_models(model))
    assert (await client.messages.count_tokens(model="m", messages=[QUESTION])).input_tokens == 42
    assert model.backend.requests[0].max_tokens == 0
    with pytest.raises(anthropic.BadRequestError, match="reports no token counts"):
        await client.messages.count_tokens(model="m", messages=[QUESTION])


async def test_an_upstreams_overflow_gets_the_words_that_clients_look_for(serve_models):
    model = scripted_model(upstream_error("request (9 tokens) exceeds the available context size", 400))
    with pytest.raises(anthropic.BadRequestError, match=r"prompt is too long: request \(9 tokens"):
        await anthropic_at(await serve_models(model)).messages.create(
            model="m", messages=[QUESTION], max_tokens=1
        )
