import asyncio
import subprocess
import sys

import anyio
import pytest
from aiostream import pipe

from streamkit import configurable, operator
from streamkit import operators as op
from tests.support import ROOT


class Source:
    """Endless, and not a generator, so that it notices a close even if it never started."""

    closed = False

    def __aiter__(self):
        return self

    async def __anext__(self):
        await asyncio.sleep(0)
        return 1

    async def aclose(self):
        await asyncio.sleep(0)
        self.closed = True


@configurable
async def noting(items, closed, name):
    try:
        async for item in items:
            yield item
    finally:
        await asyncio.sleep(0)
        closed.append(name)


@operator
async def double(items):
    async for item in items:
        yield item * 2


async def test_runs_on_one_item_a_list_or_a_stream():
    async def numbers():
        yield 3

    quadruple = double | double
    assert await quadruple.collect(1) == [4]
    assert await quadruple.collect([1, 2]) == [4, 8]
    assert await quadruple.result(numbers()) == 12


async def test_break_closes_every_stage_from_the_end():
    source, closed = Source(), []
    async with (noting(closed, "a") | double | noting(closed, "b")).stream(source) as items:
        async for _ in items:
            break
    assert closed == ["b", "a"]
    assert source.closed


async def test_a_run_that_never_started_closes_its_source():
    source = Source()
    async with (double | double).stream(source):
        pass
    assert source.closed


async def test_an_error_closes_the_stages_before_it():
    @operator
    async def failing(items):
        yield await anext(items) / 0

    source, closed = Source(), []
    with pytest.raises(ZeroDivisionError):
        await (noting(closed, "a") | failing).collect(source)
    assert closed == ["a"]
    assert source.closed


async def test_native_cancellation_closes():
    source, closed = Source(), []
    task = asyncio.create_task(noting(closed, "a").collect(source))
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()
    assert closed == ["a"]
    assert source.closed


async def test_a_cancelled_scope_does_not_interrupt_closing():
    source, closed = Source(), []
    with anyio.CancelScope() as scope:
        async with noting(closed, "a").stream(source) as items:
            await anext(items)
            scope.cancel()
            await anyio.sleep_forever()
    assert closed == ["a"]
    assert source.closed


@pytest.mark.filterwarnings("error::UserWarning")  # aiostream warns of a stream outside its context.
async def test_aiostream_pipe_operators_are_stages():
    source = Source()
    pipeline = pipe.enumerate() | operator(pipe.map(sum)) | double | pipe.skip(1) | pipe.take(2)
    assert await pipeline.collect(source) == [4, 6]
    assert source.closed


def test_wiring_mistakes_fail_at_once():
    with pytest.raises(TypeError, match="name"):
        noting([])
    with pytest.raises(TypeError, match="not a stage"):
        double | 3
    with pytest.raises(TypeError, match=r"noting\(\)"):
        double | noting
    with pytest.raises(TypeError, match=r"parse_reasoning\(\)"):
        double | op.parse_reasoning


@pytest.mark.parametrize("decorate", [operator, configurable])
def test_a_stage_that_returns_is_told_to_yield(decorate):
    async def returning(items):
        return [item async for item in items]

    with pytest.raises(TypeError, match="returning must be an async generator"):
        decorate(returning)


async def test_no_output_is_no_result():
    with pytest.raises(ValueError, match="double yielded nothing"):
        await double.result([])


def test_joining_mismatched_stages_is_a_type_error(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(
        "from streamkit import operators as op\n"
        "good = op.tap(print) | op.stop_at() | op.tap(print) | op.encode() | op.sse()\n"
        "bad = op.stop_at() | op.sse()\n"
    )
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", program]
    errors = subprocess.run(command, capture_output=True, text=True, cwd=ROOT).stdout
    assert "program.py:3: error: Unsupported operand types for |" in errors
    assert "program.py:2" not in errors
