import asyncio

import pytest

from streamkit import (
    Answer,
    BackendError,
    CallStart,
    Profile,
    Prompt,
    Request,
    RequestError,
    Sampling,
    Start,
    Usage,
)
from streamkit import operators as op
from streamkit.testing import scripted_model

pytestmark = pytest.mark.looptime


def fanned(*scripts, **options):
    model = scripted_model(*scripts, profile=Profile())
    return op.fan_out(op.generate(model), **options), model.backend


async def test_choices_open_in_order_even_if_the_last_is_admitted_first():
    stage, _ = fanned([2.0, Start, "a"], [1.0, Start, "b"], "c")
    request = Request.user("one two", n=3)
    events = await stage.collect(request)
    assert [(event.choice, event.request) for event in events[:3]] == [(i, request) for i in range(3)]
    assert [event for event in events if isinstance(event, Usage)] == [events[-1]] == [Usage(6, 3)]
    assert [choice.text for choice in Answer.of(events).choices] == ["a", "b", "c"]


async def test_children_have_distinct_reproducible_identities():
    stage, backend = fanned("a")
    request = Request.user("hi", n=128, sampling=Sampling(seed=7))
    await stage.collect([request, request])
    first, second = backend.requests[:128], backend.requests[128:]
    assert first == second
    assert {(child.group, child.n) for child in first} == {(request.id, 1)}
    assert len({child.id for child in first}) == len({child.sampling.seed for child in first}) == 128


@pytest.mark.parametrize(("concurrency", "seconds"), [(8, 1), (3, 3)])
async def test_children_run_at_once_up_to_the_limit(concurrency, seconds):
    stage, _ = fanned([1.0, "a"], concurrency=concurrency)
    clock = asyncio.get_running_loop().time
    began = clock()
    await stage.collect(Request.user("hi", n=8))
    assert clock() - began == pytest.approx(seconds)


async def test_a_failure_cancels_siblings_and_sends_no_more():
    children, error = [], BackendError("lost", status=502)
    stage, backend = fanned("a", ["b", 60.0], [1.0, error], concurrency=2, watch=children.extend)
    with pytest.raises(BackendError) as raised:
        await stage.collect(Request.user("hi", n=4))
    assert raised.value is children[2].error is error
    assert [child.state for child in children] == ["finished", "cancelled", "failed", "waiting"]
    assert children[1].spent().completion_tokens == 1
    assert (len(backend.requests), backend.running) == (3, 0)


async def test_a_slow_reader_holds_the_children_back_and_leaving_closes_them():
    children = []
    stage, backend = fanned(["a"] * 1000, watch=children.extend)
    async with stage.stream(Request.user("hi", n=3)) as events:
        await anext(events)
        await asyncio.sleep(60)
        assert sum(child.spent().completion_tokens for child in children) < 100
    assert backend.running == 0
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_call_ids_are_unique_across_the_group():
    stage, _ = fanned([CallStart(0, "same", "f")])
    answer = await (stage | op.fold()).result(Request.user("hi", n=3))
    assert len({choice.calls[0].id for choice in answer.choices}) == 3


@pytest.mark.parametrize("n", [0, 129, 10**12])
async def test_n_is_checked_before_anything_is_sent(n):
    stage, backend = fanned("a")
    with pytest.raises(RequestError, match="between 1 and 128"):
        await stage.collect(Request.user("hi", n=n))
    assert backend.requests == []


async def test_a_child_that_is_cancelled_from_within_fails_the_group():
    model = scripted_model([1, asyncio.CancelledError()], [60, "late"])
    with pytest.raises(BackendError, match="choice 0"):
        async with asyncio.timeout(30):
            await op.fan_out(op.generate(model)).collect(Request(n=2, prompt=Prompt("Hi")))
    assert model.backend.running == 0


async def test_a_task_group_that_fails_within_a_child_fails_the_group():
    async def fail():
        raise KeyError

    async def look_up(request):
        async with asyncio.TaskGroup() as group:
            group.create_task(fail())

    with pytest.raises(ExceptionGroup):
        async with asyncio.timeout(30):
            await op.fan_out(op.tap(look_up)).collect(Request(n=2))
