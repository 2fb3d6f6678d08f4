import pytest

from streamkit import (
    Answer,
    CallArguments,
    CallEnd,
    CallStart,
    Finish,
    Reasoning,
    Request,
    StreamkitError,
    Text,
    Usage,
)
from streamkit.core.events import Logprobs, TokenLogprob
from streamkit.protocols.chat.calling import ChatReader
from streamkit.protocols.completions.calling import CompletionsReader
from tests.protocols.calling.replies import delta, events_of, fragment, payload, spelt

F, G = ("f", '{"a":1}'), ("g", '{"b":2}')

QUIRKS = {
    "by the book": (
        [
            fragment("f", "", index=0, id="x"),
            fragment(None, '{"a":1}', index=0),
            fragment(*G, index=1, id="y"),
        ],
        [F, G],
    ),
    "no index": ([fragment("f", '{"a"', id="x"), fragment(None, ":1}"), fragment(*G, id="y")], [F, G]),
    "no id": ([fragment(*F, index=0), fragment(*F, index=1)], [F, F]),
    "neither": ([fragment(*F), fragment(*F), fragment(*G)], [F, F, G]),
    "neither, name first": (
        [fragment("f"), fragment(None, F[1]), fragment("f"), fragment(None, F[1])],
        [F, F],
    ),
    "index 0 again": ([fragment(*F, index=0, id="x"), fragment(*F, index=0, id="y")], [F, F]),
    "index from 3": ([fragment(*F, index=3, id="x"), fragment(*G, index=7, id="y")], [F, G]),
    "one id twice": ([fragment(*F, index=0, id="x"), fragment(*G, index=1, id="x")], [F, G]),
    "name repeated": (
        [fragment("f", text, index=0, id="x") for text in ("", '{"a":', "{", "}}", "")],
        [("f", '{"a":{}}')],
    ),
    "name repeated last": (
        [
            fragment(*F, index=0),
            fragment("f", "", index=0),
            fragment(None, G[1], index=1),
            fragment("g", index=1),
        ],
        [F, G],
    ),
    "id changes": ([fragment("f", '{"a"', index=0, id="x"), fragment("", ":1}", index=0, id="y")], [F]),
    "index changes": ([fragment("f", '{"a"', index=0, id="x"), fragment(None, ":1}", index=1)], [F]),
    "name comes late": ([fragment(index=0, id="x"), fragment(*F, index=0)], [F]),
    "interleaved": (
        [
            fragment("f", '{"a"', index=0, id="x"),
            fragment("g", '{"b"', index=1, id="y"),
            fragment(None, ":1}", index=0),
            fragment(None, ":2}", index=1),
        ],
        [F, G],
    ),
    "no arguments": ([fragment("f", "", index=0, id="x"), fragment(*G, index=1, id="y")], [("f", "{}"), G]),
    "an object": ([fragment("f", {"a": 1}, id="x")], [F]),
    "legacy": ([delta(function_call={"name": "f"}), delta(function_call={"arguments": F[1]})], [F]),
}


@pytest.mark.parametrize(("chunks", "calls"), QUIRKS.values(), ids=QUIRKS)
def test_calls_leave_in_turn_whatever_the_upstream_omits(chunks, calls):
    events = events_of(ChatReader, [*chunks, delta("tool_calls")])
    choice = Answer.of(events).choices[0]
    assert spelt(choice) == calls
    assert len({call.id for call in choice.calls} - {""}) == len(calls)
    stages = [CallStart, CallArguments, CallEnd]
    order = [(event.index, stages.index(type(event))) for event in events if type(event) in stages]
    assert order == sorted(order)
    assert set(order) == {(index, stage) for index in range(len(calls)) for stage in range(3)}


def test_arguments_stream_and_a_call_that_is_cut_off_gets_no_end():
    chunks = [fragment("f", '{"a', id="x"), fragment(None, '":'), delta("length"), delta("stop")]
    assert events_of(ChatReader, chunks)[:-1] == [
        CallStart(0, "x", "f"),
        CallArguments(0, '{"a'),
        CallArguments(0, '":'),
        Finish("length"),
    ]


def test_nothing_is_lost_from_odd_chunks():
    usage = {"prompt_tokens": 5, "completion_tokens": 4, "prompt_tokens_details": {"cached_tokens": 2}}
    chunks = [
        {},
        {"choices": [{"delta": None}], "usage": {"prompt_tokens": 0}},
        delta(reasoning="a", reasoning_content="a", content="b", tool_calls=[]),
        delta(content=[{"type": "thinking", "thinking": [{"text": "c"}]}, {"type": "text", "text": "d"}]),
        delta("stop", content="e") | {"usage": usage},
        delta("", content="f"),
    ]
    assert events_of(ChatReader, chunks) == [
        *(Reasoning("a"), Text("b"), Reasoning("c"), Text("d"), Text("e"), Text("f")),
        *(Finish(), Usage(5, 4, 2)),
    ]


def test_text_that_arrives_together_is_one_event_and_is_counted_by_deltas():
    reader = ChatReader(Request())
    assert reader.feed(payload(delta(content=text)) for text in "abc") == [Text("abc")]
    assert reader.spent() == Usage(completion_tokens=3)


@pytest.mark.parametrize("kind", [ChatReader, CompletionsReader])
@pytest.mark.parametrize(
    ("last", "status", "words"),
    [
        ({"error": {"message": "boom", "code": 429}}, 429, "boom"),
        ({"error": "boom"}, 502, "boom"),
        ({"error": '{"message": "boom"}'}, 502, "^boom$"),
        ({"object": "error", "message": "boom", "code": 400}, 400, "boom"),
        ({"detail": [{"msg": "boom"}]}, 502, "boom"),
        ({"choices": [{"finish_reason": "error", "error": {"message": "boom"}}]}, 502, "boom"),
        (delta("abort"), 502, "abort"),
        (b"<html>", 502, "cannot read"),
        (b"[DONE]", 502, "without a finish reason"),
        ({}, 502, "without a finish reason"),
    ],
)
def test_a_failure_comes_after_the_text_before_it(kind, last, status, words):
    reader = kind(Request())
    first = {"choices": [{"text": "a", "delta": {"content": "a"}}]}
    assert reader.feed([payload(first), payload(last)]) == [Text("a")]
    with pytest.raises(StreamkitError, match=words) as caught:
        reader.flush()
    assert caught.value.status == status


@pytest.mark.parametrize(
    "logprobs",
    [
        {"tokens": ["a"], "token_logprobs": [-1], "top_logprobs": [{"a": -1, "b": -0.5}]},
        {
            "content": [
                {
                    "token": "a",
                    "bytes": [97],
                    "logprob": -1,
                    "top_logprobs": [{"token": "b", "logprob": -0.5}],
                }
            ]
        },
    ],
)
def test_logprobs_in_either_shape(logprobs):
    chunk = {"choices": [{"text": "a", "logprobs": logprobs, "finish_reason": "stop", "stop_reason": "X"}]}
    choice = Answer.of(events_of(CompletionsReader, [chunk], logprobs=1)).choices[0]
    assert choice.logprobs == (TokenLogprob(b"a", -1, (TokenLogprob(b"b", -0.5),)),)
    assert choice.stop == "X"


def test_a_character_cut_between_chunks_is_joined():
    pieces = ["a\ud83d", "\ude00\ud83d", "\ude01 \udc00 \\ud83d"]
    events = events_of(ChatReader, [*(delta(content=piece) for piece in pieces), delta("stop")])
    assert Answer.of(events).text == "a😀😁 \ufffd \\ud83d"


def test_logprobs_come_before_their_text():
    chunk = {
        "choices": [{"delta": {"content": "a"}, "logprobs": {"content": [{"token": "a", "logprob": -1}]}}]
    }
    events = ChatReader(Request(logprobs=0)).feed([payload(chunk)])
    assert events == [Logprobs((TokenLogprob(b"a", -1),)), Text("a")]
