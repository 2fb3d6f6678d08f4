import pytest

from streamkit import Answer, BackendError, Call, CallArguments, CallStart, Finish, Reasoning, Text, Usage


def test_parts_keep_their_order_and_choices_their_index():
    answer = Answer.of(
        [
            Text("other", choice=1),
            Reasoning("a"),
            Reasoning("b"),
            Text("c"),
            CallStart(0, "x", "f"),
            CallStart(1, "y", "g"),
            CallArguments(1, "{}"),
            CallArguments(0, "{"),
            CallArguments(0, "}"),
            Text("d"),
            Finish("length", choice=1),
            Finish("tool_calls"),
            Usage(1, 2),
        ]
    )
    assert answer.choices[0].parts == (Reasoning("ab"), Text("c"), Call("x", "f"), Call("y", "g"), Text("d"))
    assert [(choice.text, choice.finish_reason) for choice in answer.choices] == [
        ("cd", "tool_calls"),
        ("other", "length"),
    ]
    assert answer.usage.total_tokens == 3


@pytest.mark.parametrize("events", [[], [Text("a")], [Finish(), Text("a", choice=1)]])
def test_an_unfinished_stream_is_no_answer(events):
    with pytest.raises(BackendError, match="ended before"):
        Answer.of(events)


def test_a_shared_prompt_is_counted_once():
    shared = [Usage(10, 2, 10, shared_prompt=True), Usage(10, 3, 4, shared_prompt=True)]
    assert Usage.of_group(shared) == Usage(10, 5, 4)
    assert Usage.of_group([Usage(10, 2), Usage(10, 3)]) == Usage(20, 5)
