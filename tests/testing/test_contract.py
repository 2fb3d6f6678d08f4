"""Each clause of the contract is proved by an operator that breaks it."""

import asyncio
from contextlib import suppress

import pytest

from streamkit import BackendError, Finish, Operator, Start, Text, Usage, configurable, operator
from streamkit import operators as op
from streamkit.testing import ContractError, check_contract, synthetic

SAMPLE = "one cat sat"


@configurable
async def swap(events, fault=None):
    """Replaces "cat" with "dog": correctly, unless told to make a mistake."""
    held = {}
    async for event in events:
        key = 0 if fault == "one buffer" else event.choice
        if isinstance(event, Text):
            text = (held.pop(key, "") + event.text).replace("cat", "dog")
            keep = 2 if text.endswith("ca") else 1 if text.endswith("c") else 0
            if fault == "no holding" or (fault == "forgets after one piece" and event.text == "a"):
                keep = 0
            held[key] = text[len(text) - keep :]
            yield event.replace(text=text[: len(text) - keep])
            continue
        flushes = isinstance(event, Finish) or fault == "flushes on any event"
        if fault == "no flush" or (fault == "no flush at length" and event == Finish("length")):
            flushes = False
        if fault == "flushes late":
            flushes = isinstance(event, Usage)
        if flushes and held.get(key):
            yield Text(held.pop(key), choice=event.choice)
        if fault != "drops unknown" or isinstance(event, Start | Finish | Usage):
            yield event


@operator
async def forgets_the_choice(events):
    async for event in events:
        yield Text(event.text) if isinstance(event, Text) else event


def keeps_state_between_runs():
    first = {}

    async def capitalise(events):
        async for event in events:
            if isinstance(event, Start):
                first[event.choice] = True
            if isinstance(event, Text) and first.pop(event.choice, False):
                event = event.replace(text=event.text[0].upper() + event.text[1:])
            yield event

    return Operator(capitalise)


@operator
async def drops_usage(events):
    async for event in events:
        if not isinstance(event, Usage):
            yield event


@operator
async def buffers_everything(events):
    for event in [event async for event in events]:
        yield event


@configurable
async def pumps(events, size=0, tidy=True):
    queue = asyncio.Queue(size)

    async def pump():
        try:
            async for event in events:
                await queue.put(event)
            await queue.put(None)
        except Exception as error:
            await queue.put(error)

    task = asyncio.create_task(pump())
    try:
        while event := await queue.get():
            if isinstance(event, Exception):
                raise event
            yield event
    finally:
        if tidy:
            task.cancel()
            await asyncio.wait([task])


@configurable
async def swallows(events, kind):
    with suppress(kind):
        async for event in events:
            yield event


@operator
async def yields_while_closing(events):
    try:
        async for event in events:
            yield event
    except GeneratorExit:
        yield Text("bye")


@pytest.mark.parametrize(
    ("stage", "clause", "complaint"),
    [
        (swap("no holding"), "cuts", "cut: 'one c' | 'at sat'"),
        (swap("forgets after one piece"), "cuts", "cut: 'one c' | 'a' | 't sat'"),
        (swap("no flush"), "flush", "when 'one c' finishes with 'stop', 'c' never leaves"),
        (swap("no flush at length"), "flush", "with 'length'"),
        (swap("drops unknown"), "unknown_events", "0 came out"),
        (swap("flushes on any event"), "unknown_events", "change the result"),
        (swap("one buffer"), "choices", "not kept apart"),
        (forgets_the_choice, "choices", "not kept apart"),
        (keeps_state_between_runs(), "choices", "share state"),
        (drops_usage, "order", "Usage"),
        (buffers_everything, "reading_ahead", "without bound"),
        (pumps(), "reading_ahead", "without bound"),
        (pumps(4, tidy=False), "closing", "on a break, it leaves a task running"),
        (yields_while_closing, "closing", "on a break, it raises RuntimeError"),
        (swallows(BackendError), "closing", "swallows the error"),
        (swallows(asyncio.CancelledError), "closing", "swallows the cancellation"),
    ],
)
async def test_a_broken_operator_is_caught(stage, clause, complaint):
    with pytest.raises(ContractError) as caught:
        await check_contract(stage, SAMPLE)
    assert caught.value.clause == clause
    assert complaint in str(caught.value)


@pytest.mark.parametrize("sample", [SAMPLE, "a cat, a ca"])
async def test_text_released_after_the_finish_is_caught(sample):
    with pytest.raises(ContractError, match="after its choice's Finish"):
        await check_contract(swap("flushes late"), sample)


async def test_a_failure_shows_the_difference():
    with pytest.raises(ContractError) as caught:
        await check_contract(swap("no holding"), SAMPLE)
    assert "- Text(text='one dog sat')" in str(caught.value)
    assert "+ Text(text='one cat sat')" in str(caught.value)


async def test_a_wrapper_that_does_not_close_its_inner_pipeline_is_caught():
    @configurable
    async def careless(requests, inner):
        async for event in inner.function(requests):
            yield event

    with pytest.raises(ContractError, match="does not close its source"):
        await check_contract(careless, SAMPLE, wraps=True)


@pytest.mark.parametrize("stage", [swap(), swap() | pumps(4), swap() | op.stop_at(["!"])])
async def test_a_sound_operator_passes_and_its_answer_is_returned(stage):
    assert (await check_contract(stage, SAMPLE)).text == "one dog sat"


async def test_a_stage_may_end_a_choice_early():
    assert (await check_contract(op.stop_at(), synthetic(SAMPLE, stop=["cat"]))).text == "one "


async def test_a_clause_can_be_skipped():
    assert (await check_contract(swap("no flush"), SAMPLE, skip=["flush"])).text == "one dog sat"


async def test_misuse_is_explained():
    with pytest.raises(TypeError, match="call it with its options"):
        await check_contract(swap, SAMPLE)
    with pytest.raises(ValueError, match="did you mean 'flush'"):
        await check_contract(swap(), SAMPLE, skip=["flsh"])
