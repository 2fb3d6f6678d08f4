"""`retry` and `fallback`."""

import asyncio

import pytest

from streamkit import Answer, BackendError, OverloadedError, Request, RequestError, Start, open_model
from streamkit import operators as op
from streamkit.pipelines import prebuilt
from streamkit.testing import check_contract, scripted_model, serving, synthetic

pytestmark = pytest.mark.looptime

HI = Request.user("Hi")


@pytest.mark.parametrize("wrap", [op.retry, lambda inner: op.fallback(inner, inner)])
async def test_they_keep_the_contract(wrap):
    assert (await check_contract(wrap, "Hello", wraps=True)).text == "Hello"


async def test_failures_before_any_output_are_retried_with_growing_pauses():
    model = scripted_model(
        OverloadedError("busy"), [Start, BackendError("lost")], synthetic(finish=None), "Hello"
    )
    clock = asyncio.get_running_loop().time
    began = clock()
    events = await op.retry(prebuilt(model), attempts=4, delay=1).collect(HI)
    assert Answer.of(events).text == "Hello"
    assert sum(isinstance(event, Start) for event in events) == 1
    assert 0.75 * 7 <= clock() - began <= 7


@pytest.mark.parametrize(
    ("script", "requests"),
    [
        (OverloadedError("busy"), 3),
        (BackendError("slow down", status=429, retry_after=20), 3),
        (BackendError("come back tomorrow", status=429, retry_after=3600), 1),
        (BackendError("bad key", status=401), 1),
        (RequestError("over quota", status=429), 1),
        (["Hel", BackendError("lost")], 1),
    ],
)
async def test_what_is_retried(script, requests):
    model = scripted_model(script)
    with pytest.raises((BackendError, RequestError)):
        await op.retry(prebuilt(model)).collect(HI)
    assert len(model.backend.requests) == requests


@pytest.mark.looptime(False)
async def test_a_rate_limited_upstream_is_retried():
    upstream = scripted_model(RequestError("slow down", status=429), "Hello")
    async with (
        serving(upstream) as url,
        open_model(backend="chat", url=f"{url}/v1", upstream_model="m") as model,
    ):
        assert Answer.of(await op.retry(prebuilt(model), delay=0).collect(HI)).text == "Hello"


async def test_a_fallback_is_parsed_in_its_own_dialect():
    first = scripted_model([Start, BackendError("lost")], reasoning_parser="none")
    second = scripted_model("<think>Hm</think>Hello")
    main, spare = (op.preprocess(model) | op.generate(model) for model in (first, second))
    choice = Answer.of(await (op.fallback(main, spare) | op.parse_reasoning()).collect(HI)).choices[0]
    assert (choice.reasoning, choice.text) == ("Hm", "Hello")


async def test_a_time_out_leads_to_the_fallback_for_every_choice():
    slow, spare = scripted_model([99, "late"]), scripted_model("Hello")
    pipeline = op.fallback(prebuilt(slow) | op.timeout(first_token=5), prebuilt(spare))
    answer = Answer.of(await pipeline.collect(HI.replace(n=2)))
    assert [choice.text for choice in answer.choices] == ["Hello", "Hello"]
    assert slow.backend.running == 0


@pytest.mark.parametrize("script", [["Hel", BackendError("lost")], RequestError("refused")])
async def test_there_is_no_fallback_after_output_or_a_refusal(script):
    spare = scripted_model("Hello")
    with pytest.raises((BackendError, RequestError)):
        await op.fallback(prebuilt(scripted_model(script)), prebuilt(spare)).collect(HI)
    assert not spare.backend.requests
