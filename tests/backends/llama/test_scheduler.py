import asyncio
import math
import random
from contextlib import aclosing

import pytest

from streamkit import Answer, BackendError, OverloadedError, Sampling, Start, Text, Usage
from streamkit.backends.llama.sequence import UNREAD_LIMIT
from tests.backends.llama.driving import (
    answer,
    answers,
    assert_same_greedy_output,
    context,
    continuing,
    engine,
    noise,
    opened,
    until,
)
from tests.backends.llama.tiny_models import ID, KINDS, write_model


@pytest.fixture
def tiny(tmp_path):
    return write_model(tmp_path)


@pytest.fixture(params=KINDS)
def any_kind(tmp_path, request):
    return write_model(tmp_path, request.param)


async def one_by_one(path, requests):
    async with opened(path, parallel=1, share_prefixes=False) as backend:
        return [await answer(backend, request) for request in requests]


async def test_running_sequences_share_steps(tiny):
    async with opened(tiny) as backend:
        await answers(backend, [continuing(noise(5, seed), max_tokens=200) for seed in range(8)])
        assert context(backend).steps < 400


async def test_choices_of_one_request_evaluate_their_prompt_once(any_kind):
    async with opened(any_kind) as backend:
        found = await answers(backend, [continuing(noise(600), max_tokens=5)] * 40)
        assert context(backend).evaluated_tokens == 600 + 40 * 4
    assert Usage.of_group(each.usage for each in found) == Usage(600, 40 * 5)


async def test_requests_that_arrive_together_evaluate_their_common_prefix_once(tiny):
    requests = [continuing((*noise(600), 10 + index, 20), max_tokens=1) for index in range(8)]
    async with opened(tiny) as backend:
        found = await answers(backend, requests)
        assert context(backend).evaluated_tokens == 600 + 8 * 2
    assert sorted(each.usage.cached_tokens for each in found) == [0] + [600] * 7


async def test_a_later_turn_finds_its_conversation_after_others(any_kind):
    async with opened(any_kind) as backend:
        for seed in range(5):
            await answer(backend, continuing(noise(100, seed), max_tokens=3))
        later = await answer(backend, continuing(noise(100) + noise(9), max_tokens=1))
    assert later.usage.cached_tokens == 100


@pytest.mark.parametrize("cache_tokens", [256, 4096])
async def test_sharing_eviction_and_waiting_change_no_output(any_kind, cache_tokens):
    chance = random.Random(1)
    requests = [
        continuing(
            noise(chance.choice([1, 40, 90, 150]), chance.randrange(3))
            + noise(chance.choice([0, 1, 30]), index),
            max_tokens=chance.choice([1, 10, 60]),
            logprobs=2,
        )
        for index in range(40)
    ]
    async with opened(any_kind, cache_tokens=cache_tokens, batch_tokens=48) as backend:
        found = await answers(backend, requests)
    for request, ours, theirs in zip(requests, found, await one_by_one(any_kind, requests), strict=True):
        assert ours.usage.completion_tokens == request.max_tokens
        assert_same_greedy_output(ours, theirs)


async def test_requests_without_a_limit_run_together_and_each_gets_the_whole_context(any_kind):
    async with opened(any_kind, context_length=256, cache_tokens=256) as backend:
        streams = [backend.generate(continuing(noise(20, seed))) for seed in range(4)]
        for stream in streams:
            assert isinstance(await anext(stream), Start)
        for stream in streams:
            assert Answer.of([event async for event in stream]).usage.total_tokens == 256


async def test_requests_are_admitted_in_order_of_arrival(tiny):
    order = []

    async def run(index):
        async for event in backend.generate(continuing(noise(30 - index, index), max_tokens=50)):
            if isinstance(event, Start):
                order.append(index)

    async with opened(tiny, parallel=1) as backend:
        await asyncio.gather(*map(run, range(6)))
    assert order == list(range(6))


async def test_a_long_prompt_does_not_hold_up_a_short_one(tiny):
    async with opened(tiny, batch_tokens=32) as backend:
        steps, evaluate = [], context(backend).evaluate
        context(backend).evaluate = lambda slices: steps.append(len(slices)) or evaluate(slices)
        await answers(backend, [continuing(noise(900), max_tokens=1), continuing(noise(5, 1), max_tokens=5)])
    assert steps[:6] == [2, 2, 2, 2, 2, 1]


async def test_a_slow_reader_stalls_only_itself_and_loses_nothing(any_kind):
    slow, quick = continuing(noise(9), max_tokens=600, logprobs=2), continuing(noise(9, 1), max_tokens=600)
    async with opened(any_kind, parallel=1) as backend:
        stream = backend.generate(slow)
        start = await anext(stream)
        assert (await answer(backend, quick)).usage.completion_tokens == 600
        assert start.spent().completion_tokens <= 2 * UNREAD_LIMIT
        events = [event async for event in stream]
    assert sum(isinstance(event, Text) for event in events) < 600 - UNREAD_LIMIT // 4
    assert_same_greedy_output(Answer.of(events), (await one_by_one(any_kind, [slow]))[0])


@pytest.mark.parametrize("prompt_length", [5, 4000])
async def test_a_disconnect_frees_its_sequence_within_one_step(tiny, prompt_length):
    async with opened(tiny, batch_tokens=32) as backend:
        async with aclosing(backend.generate(continuing(noise(prompt_length)))) as stream:
            await anext(stream)
        steps = context(backend).steps
        await until(lambda: not engine(backend).sequences)
        assert context(backend).steps <= steps + 1
        assert not engine(backend).running


async def test_random_disconnects_leave_nothing_behind(tiny):
    chance = random.Random(2)

    async def client(seed):
        patience = chance.choice([0, 0.001, 0.02, None])
        async with asyncio.timeout(patience):
            return await answer(backend, continuing(noise(50, seed % 5), max_tokens=20, logprobs=2))

    expected = await one_by_one(tiny, [continuing(noise(50, s), max_tokens=20, logprobs=2) for s in range(5)])
    async with opened(tiny, cache_tokens=256) as backend:
        outcomes = await asyncio.gather(*map(client, range(300)), return_exceptions=True)
        await until(lambda: not engine(backend).sequences)
        assert not (engine(backend).running or backend._requests or backend._worker._open)
        assert len(engine(backend)._cache._idle) == context(backend).slots
    assert {type(outcome) for outcome in outcomes} == {Answer, TimeoutError}
    for seed, outcome in enumerate(outcomes):
        if isinstance(outcome, Answer):
            assert_same_greedy_output(outcome, expected[seed % 5])


async def test_running_and_waiting_choices_are_counted(tiny):
    async with opened(tiny, parallel=2) as backend:
        counts, evaluate = [], context(backend).evaluate
        context(backend).evaluate = lambda s: counts.append((backend.running, backend.waiting)) or evaluate(s)
        await answers(backend, [continuing(noise(5, seed), max_tokens=3) for seed in range(5)])
    assert counts[0] == (2, 3)


async def test_a_full_queue_refuses_and_says_when_to_retry(tiny):
    async with opened(tiny, parallel=1, queue_length=1) as backend:
        held = [backend.generate(continuing(noise(5))) for _ in range(2)]
        for stream in held:
            await anext(stream)
        await until(lambda: (backend.running, backend.waiting) == (0, 2))  # Nobody reads either.
        with pytest.raises(OverloadedError) as refusal:
            await answer(backend, continuing(noise(5)))
        assert refusal.value.retry_after > 0
        for stream in held:
            await stream.aclose()
        assert backend.running == backend.waiting == 0
        choices = await answers(backend, [continuing(noise(5), max_tokens=2, group="g") for _ in range(128)])
        assert len(choices) == 128


async def test_an_engine_failure_fails_every_request_and_is_reported(tiny):
    async with opened(tiny, parallel=1) as backend:
        evaluate = context(backend).evaluate
        context(backend).evaluate = lambda slices: evaluate([part._replace(slot=-7) for part in slices])
        requests = [answer(backend, continuing(noise(5))) for _ in range(3)]
        assert backend.failure is None
        for outcome in await asyncio.gather(*requests, return_exceptions=True):
            assert isinstance(outcome, BackendError)
        assert "could not evaluate" in backend.failure
        with pytest.raises(BackendError, match="the engine failed"):
            await answer(backend, continuing([ID["<s>"]]))


async def test_a_request_that_cannot_be_sampled_fails_alone(tiny):
    broken = continuing(noise(5), sampling=Sampling(logit_bias={9: math.nan}))
    async with opened(tiny) as backend:
        with pytest.raises(BackendError, match="cannot choose the next token"):
            await answer(backend, broken)
        assert (await answer(backend, continuing(noise(5), max_tokens=3))).usage.completion_tokens == 3


async def test_closing_the_model_fails_what_is_running(tiny):
    async with opened(tiny) as backend:
        stream = backend.generate(continuing(noise(5)))
        await anext(stream)
    with pytest.raises(BackendError, match="closed"):
        Answer.of([event async for event in stream])
    with pytest.raises(BackendError, match="closed"):
        await backend.detokenize([5])
