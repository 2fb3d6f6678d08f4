import asyncio

import pytest

from streamkit import Answer, BackendError, Finish, Profile, Request, Start, Text, Tool, Usage
from streamkit.pipelines import prebuilt
from streamkit.testing import scripted_model, synthetic


async def events_of(stream):
    return [event async for event in stream]


async def test_a_synthetic_stream_is_complete_and_can_be_played_again():
    stream = synthetic("a", "b", finish="length", tools=[Tool("f")], tool_parser="hermes")
    for _ in range(2):
        start, *rest = await events_of(stream)
        assert rest == [Text("a"), Text("b"), Finish("length"), Usage(0, 2)]
        assert (start.request.tools, start.request.dialect.calls.name) == ((Tool("f"),), "hermes")


async def test_a_given_finish_and_usage_replace_the_usual_ones():
    assert (await events_of(synthetic(Finish("length"), Usage(7, 8))))[1:] == [Finish("length"), Usage(7, 8)]
    assert (await events_of(synthetic("a", finish=None)))[1:] == [Text("a")]


async def test_a_failure_that_comes_first_is_a_refusal():
    with pytest.raises(BackendError):
        await anext(aiter(synthetic(BackendError("no"))))


@pytest.mark.looptime
async def test_delays_run_on_a_virtual_clock():
    clock = asyncio.get_running_loop().time
    began = clock()
    assert [clock() - began async for _ in synthetic(3600, Start, 60, "a")] == [3600, 3660, 3660, 3660]


async def test_scripts_are_used_in_turn_and_the_last_repeats():
    model = scripted_model("one", lambda request: request.messages[0].text.upper())
    answers = [Answer.of(await prebuilt(model).collect(Request.user(text))).text for text in "abc"]
    assert answers == ["one", "B", "C"]
    assert model.backend.requests[0].prompt.text == "<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n"
    assert model.backend.running == 0


async def test_a_scripted_model_reasons_and_calls_tools():
    model = scripted_model('<think>Hm</think><tool_call>\n{"name": "f", "arguments": {}}\n</tool_call>')
    choice = Answer.of(await prebuilt(model).collect(Request.user("Hi", tools=(Tool("f"),)))).choices[0]
    assert (choice.reasoning, choice.calls[0].name, choice.finish_reason) == ("Hm", "f", "tool_calls")


async def test_it_can_stand_for_a_chat_upstream():
    model = scripted_model("a", profile=Profile())
    await prebuilt(model).collect(Request.user("Hi"))
    assert model.backend.requests[0].prompt is None
