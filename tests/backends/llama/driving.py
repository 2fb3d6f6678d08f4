"""Drives the local backend directly, and looks at what its engine did."""

import asyncio
import random
import threading

import pytest

from streamkit import Answer, Prompt, Request, Sampling
from streamkit.backends.llama.settings import LlamaSettings
from tests.backends.llama.tiny_models import ID, TOKENS

ENDLESS = Sampling(temperature=0, logit_bias={ID["</s>"]: -100})


def opened(source, **options):
    return LlamaSettings(name="m", source=str(source), **{"threads": 1, **options}).open()


def noise(count, seed=0):
    return tuple(random.Random(seed).choices(range(ID["<0x00>"], len(TOKENS)), k=count))


def continuing(tokens, **options):
    """A request to a tiny model, which only its limit ends."""
    return Request(prompt=Prompt(token_ids=tuple(tokens)), **{"sampling": ENDLESS, **options})


def asking(text, **options):
    """A request to the real model."""
    prompt = Prompt(f"<|im_start|>user\n{text}<|im_end|>\n<|im_start|>assistant\n")
    return Request(prompt=prompt, **{"sampling": Sampling(temperature=0), "max_tokens": 8, **options})


async def answer(backend, request):
    return Answer.of([event async for event in backend.generate(request)])


async def answers(backend, requests):
    """The engine takes none of the requests until all have arrived."""
    arrived, add = threading.Event(), engine(backend).add
    engine(backend).add = lambda job: arrived.wait() and add(job)
    try:
        running = asyncio.gather(*(answer(backend, request) for request in requests))
        await until(lambda: len(backend._worker._arrivals) >= len(requests) - 1)
    finally:
        arrived.set()
    return await running


def engine(backend):
    return backend._worker._engine


def context(backend):
    return engine(backend)._context


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110 (another thread changes it)
            await asyncio.sleep(0.002)


def assert_same_greedy_output(found, expected, tolerance=0.02):
    """Both need `logprobs=2`. They may part only where the two likeliest tokens tie."""
    for ours, theirs in zip(found.choices[0].logprobs, expected.choices[0].logprobs, strict=True):
        assert ours.logprob == pytest.approx(theirs.logprob, abs=tolerance)
        if ours.token != theirs.token:
            return
    assert found.text == expected.text
