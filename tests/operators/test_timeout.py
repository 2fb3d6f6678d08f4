import asyncio

import pytest

from streamkit import Answer, BackendError, Request, Start
from streamkit import operators as op
from streamkit.testing import check_contract, scripted_model, synthetic

pytestmark = pytest.mark.looptime


async def test_it_keeps_the_contract():
    assert (await check_contract(op.timeout(60, 60), "Hello")).text == "Hello"


@pytest.mark.parametrize(
    ("steps", "message", "seconds"),
    [
        ([99, "a"], "no output within 30 s", 30),
        ([20, Start, 20, "a"], "no output within 30 s", 30),
        ([1, "a", 4, "b", 4, "c", 6, "d"], "no further output for 5 s", 14),
    ],
)
async def test_silence_is_a_504(steps, message, seconds):
    clock = asyncio.get_running_loop().time
    began = clock()
    with pytest.raises(BackendError, match=message) as caught:
        await op.timeout(first_token=30, idle=5).collect(synthetic(*steps))
    assert (caught.value.status, clock() - began) == (504, seconds)
    assert not asyncio.current_task().cancelling()


@pytest.mark.parametrize(
    ("limits", "steps"),
    [
        ({"first_token": 5}, [4, "a", 999, "b"]),
        ({"idle": 5}, [999, "a", 4, "b"]),
        ({"first_token": 2, "idle": 9}, ["a", 8, "b"]),
    ],
)
async def test_each_limit_covers_only_its_own_wait(limits, steps):
    assert Answer.of(await op.timeout(**limits).collect(synthetic(*steps))).text == "ab"


async def test_a_slow_reader_is_not_a_silent_model():
    slow = op.timeout(5, 5) | op.tap(lambda _: asyncio.sleep(60))
    assert Answer.of(await slow.collect(synthetic(4, "a", 4, "b"))).text == "ab"


async def test_a_silent_child_fails_its_group_and_every_stream_is_closed():
    model = scripted_model([1, "a"] * 50, [99, "b"])
    pipeline = op.preprocess(model) | op.fan_out(op.generate(model) | op.timeout(5, 5))
    with pytest.raises(BackendError, match="no output"):
        await pipeline.collect(Request.user("Hi", n=2))
    assert model.backend.running == 0


async def test_an_outer_deadline_is_not_taken_for_its_own():
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(3):
            await op.timeout(5).collect(synthetic(99, "a"))
