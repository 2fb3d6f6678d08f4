import asyncio
import json
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from streamkit import (
    Answer,
    BackendError,
    CallStart,
    ConfigError,
    Finish,
    Request,
    RequestError,
    Start,
    Tool,
    ToolChoice,
)
from streamkit import operators as op
from streamkit.operators.run_tools import ToolResult, tool_from
from streamkit.pipelines import prebuilt
from streamkit.testing import check_contract, scripted_model


class Point(BaseModel):
    x: int


def add(a: int, b: Annotated[int, Field(description="The second")] = 1) -> int:
    """Add two numbers."""
    if a < 0:
        raise ValueError("a must not be negative")
    return a + b


async def move(point: Point, way: Literal["left", "right"]) -> Point:
    return Point(x=point.x + (1 if way == "right" else -1))


def calls(name, **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


async def run(model, functions=(add, move), max_rounds=8, **fields):
    return await op.run_tools(prebuilt(model), functions, max_rounds).collect(Request.user("Hi", **fields))


def results(events):
    return [event.text for event in events if isinstance(event, ToolResult)]


def test_a_function_describes_its_tool():
    tool = tool_from(add)
    assert (tool.name, tool.description, tool.parameters["required"]) == ("add", "Add two numbers.", ["a"])
    assert tool.parameters["properties"]["b"]["description"] == "The second"


def test_a_method_is_a_tool_too():
    class Shop:
        def price(self, item: str) -> int: ...

    assert list(tool_from(Shop().price).parameters["properties"]) == ["item"]


def test_what_cannot_be_a_tool_is_refused_at_once():
    def by_position(a: int, /): ...

    def opaque(lock: asyncio.Lock): ...

    for function in (by_position, opaque, lambda: 0, Point):
        with pytest.raises(ConfigError):
            tool_from(function)
    with pytest.raises(ConfigError, match="different names"):
        op.run_tools(prebuilt(scripted_model()), [add, add])


async def test_it_keeps_the_contract():
    await check_contract(lambda inner: op.run_tools(inner, [add]), "Hello", wraps=True)


async def test_the_rounds_appear_as_one_choice():
    model = scripted_model(calls("add", a=2, b=3) + calls("move", point={"x": 1}, way="right"), "Done")
    events = await run(model)
    answer = Answer.of(events)
    assert results(events) == ["5", '{"x":2}']
    assert (answer.text, answer.choices[0].finish_reason, answer.usage.completion_tokens) == (
        "Done",
        "stop",
        2,
    )
    assert [type(event) for event in events if isinstance(event, Start | CallStart | Finish)] == [
        Start,
        Finish,
    ]
    _, turn, *replies = model.backend.requests[1].messages
    assert [reply.call_id for reply in replies] == [call.id for call in turn.calls]


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (calls("add", a="x"), "a: Input should be a valid integer"),
        (calls("add", a=-1), "negative"),
        (calls("ad"), "'add'?"),
    ],
)
async def test_the_model_is_told_of_its_mistakes(call, told):
    assert told in results(await run(scripted_model(call, "Sorry")))[0]


async def test_any_other_exception_fails_the_request_and_cancels_the_other_calls():
    cancelled = asyncio.Event()

    async def hang():
        try:
            await asyncio.Future()
        finally:
            cancelled.set()

    async def crash():
        await asyncio.sleep(0.02)
        raise KeyError("bug")

    with pytest.raises(KeyError):
        await run(scripted_model(calls("hang") + calls("crash")), [hang, crash])
    assert cancelled.is_set()


@pytest.mark.parametrize("limit", [{"max_rounds": 3}, {"max_tokens": 3}])
async def test_the_loop_is_bounded(limit):
    model = scripted_model(calls("add", a=1))
    events = await run(model, **limit)
    assert Answer.of(events).choices[0].finish_reason == "length"
    assert (len(model.backend.requests), len(results(events))) == (3, 2)


async def test_a_call_that_was_cut_off_is_not_run():
    events = await run(scripted_model([calls("add", a=1)[:-16], Finish("length")]))
    assert (results(events), Answer.of(events).choices[0].finish_reason) == ([], "length")


async def test_the_callers_own_tools_go_to_the_caller():
    events = await run(scripted_model(calls("add", a=1) + calls("ask")), tools=(Tool("ask"),))
    assert [(event.index, event.name) for event in events if isinstance(event, CallStart)] == [(0, "ask")]
    assert (results(events), Answer.of(events).choices[0].finish_reason) == ([], "tool_calls")
    with pytest.raises(RequestError, match="taken"):
        await run(scripted_model(), tools=(Tool("add"),))


async def test_a_forced_call_is_forced_once():
    model = scripted_model(calls("add", a=1), "Two")
    assert Answer.of(await run(model, tool_choice=ToolChoice.named("add"))).text == "Two"
    assert [each.tool_choice for each in model.backend.requests] == [ToolChoice.named("add"), ToolChoice()]


async def test_each_choice_has_its_own_conversation():
    def script(request):
        last = request.messages[-1]
        return last.text if last.role == "tool" else calls("add", a=int(request.id[-1]))

    assert [choice.text for choice in Answer.of(await run(scripted_model(script), n=2)).choices] == ["1", "2"]


@pytest.mark.parametrize("n", [1, 2])
@pytest.mark.parametrize(("raised", "seen"), [(KeyError, KeyError), (asyncio.CancelledError, BackendError)])
async def test_a_failing_tool_fails_every_choice_and_cancels_no_caller(n, raised, seen):
    async def crash():
        raise raised

    with pytest.raises(seen):
        async with asyncio.timeout(20):
            await run(scripted_model(calls("crash")), [crash], n=n)
    assert not asyncio.current_task().cancelling()
