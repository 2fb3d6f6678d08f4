import pytest

from streamkit import (
    Answer,
    Call,
    Image,
    Json,
    Message,
    Regex,
    Request,
    RequestError,
    Sampling,
    StreamkitError,
    Tool,
    ToolChoice,
    Usage,
)
from streamkit.protocols.responses.calling import ResponsesReader, request_body
from tests.protocols.calling.replies import events_of

CALL = {"type": "function_call", "id": "fc", "call_id": "c1", "name": "f", "arguments": '{"a":1}'}
OUTPUT = [
    {"type": "reasoning", "id": "rs", "summary": [{"text": "hm"}]},
    {"type": "message", "id": "msg", "content": [{"type": "output_text", "text": "hi"}]},
    CALL,
]
USAGE = {"input_tokens": 9, "output_tokens": 5, "output_tokens_details": {"reasoning_tokens": 2}}


def event(kind, **fields):
    return {"type": f"response.{kind}", **fields}


def end(status, **fields):
    return event(status, response={"status": status, "output": OUTPUT, "usage": USAGE, **fields})


DONE = [event("output_item.done", output_index=index, item=item) for index, item in enumerate(OUTPUT)]
STREAMED = [
    event("reasoning_summary_text.delta", delta="hm"),
    DONE[0],
    event("output_text.delta", delta="hi"),
    DONE[1],
    event("output_item.added", item=CALL | {"arguments": ""}),
    event("function_call_arguments.delta", item_id="fc", delta='{"a"'),
    event("function_call_arguments.delta", item_id="fc", delta=":1}"),
    event("function_call_arguments.done", item_id="fc", arguments=CALL["arguments"]),
    DONE[2],
]


@pytest.mark.parametrize("before", [STREAMED, DONE, []], ids=["deltas", "items", "only the end"])
def test_each_part_is_taken_once(before):
    answer = Answer.of(events_of(ResponsesReader, [*before, end("completed")]))
    choice = answer.choices[0]
    assert (choice.reasoning, choice.text, choice.calls) == ("hm", "hi", (Call("c1", "f", '{"a":1}'),))
    assert (choice.finish_reason, answer.usage) == ("tool_calls", Usage(9, 5, 0, 2))


@pytest.mark.parametrize(("reason", "finish"), [("max_output_tokens", "length"), ("content_filter",) * 2])
def test_incomplete(reason, finish):
    events = events_of(ResponsesReader, [end("incomplete", incomplete_details={"reason": reason})])
    assert Answer.of(events).choices[0].finish_reason == finish


@pytest.mark.parametrize(
    ("last", "words"),
    [
        (end("failed", error={"code": "server_error", "message": "boom"}), "boom"),
        ({"type": "error", "message": "boom"}, "boom"),
        (event("completed", response={"status": "cancelled"}), "cancelled"),
        (event("in_progress"), "without a finish"),
    ],
)
def test_anything_unfinished_is_an_error(last, words):
    with pytest.raises(StreamkitError, match=words):
        events_of(ResponsesReader, [*STREAMED, last])


def test_a_conversation_becomes_items():
    request = Request(
        messages=(
            Message("developer", "Be brief."),
            Message("user", ("Look", Image("data:image/png;base64,AA=="))),
            Message("assistant", reasoning="hm", calls=(Call("c1", "f"),)),
            Message("tool", "42", call_id="c1", name="f"),
        ),
        tools=(Tool("f"),),
        tool_choice=ToolChoice.named("f"),
        max_tokens=50,
        stop=("x",),
        reasoning_effort="low",
        sampling=Sampling(temperature=0, presence_penalty=0),
    )
    image = {"type": "input_image", "image_url": "data:image/png;base64,AA==", "detail": "auto"}
    assert request_body(request, Json({"type": "object"})) == {
        "input": [
            {"type": "message", "role": "developer", "content": "Be brief."},
            {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Look"}, image]},
            {
                "type": "reasoning",
                "id": "rs_2",
                "summary": [],
                "content": [{"type": "reasoning_text", "text": "hm"}],
            },
            {"type": "function_call", "call_id": "c1", "name": "f", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "c1", "output": "42"},
        ],
        "tools": [
            {
                "type": "function",
                "name": "f",
                "strict": False,
                "parameters": {"type": "object", "properties": {}},
            }
        ],
        "tool_choice": {"type": "function", "name": "f"},
        "parallel_tool_calls": True,
        "text": {
            "format": {"type": "json_schema", "name": "answer", "schema": {"type": "object"}, "strict": False}
        },
        "reasoning": {"effort": "low"},
        "max_output_tokens": 50,
        "temperature": 0,
        "stream": True,
        "store": False,
    }


@pytest.mark.parametrize(
    "option", [{"seed": 0}, {"frequency_penalty": 1}, {"logit_bias": {1: 1}}, {"top_k": 3}]
)
def test_what_has_no_field_is_refused_by_name(option):
    with pytest.raises(RequestError) as caught:
        request_body(Request.user("Hi", sampling=Sampling(**option)))
    assert [caught.value.param] == list(option)


def test_only_json_can_be_enforced():
    with pytest.raises(RequestError, match="only JSON"):
        request_body(Request.user("Hi"), Regex("a+"))
