"""CPU cost per token of the stages for custom pipelines, as a ratio to a stage that does nothing.

Run: python benchmarks/operators.py
"""

import asyncio
import json
import time
from contextlib import nullcontext

from aiostream import pipe
from pydantic import BaseModel

from streamkit import (
    CallArguments,
    CallEnd,
    CallStart,
    Finish,
    Operator,
    Request,
    Start,
    Text,
    Usage,
    operator,
)
from streamkit import operators as op
from streamkit.core.tracing import trace

EMAIL = r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+"
PROSE = "The river runs on to the sea. Write to ann@example.com if it stops, or wait a while.\n"


class Note(BaseModel):
    text: str


@operator
async def nothing(events):
    async for event in events:
        yield event


def stream(characters: int, piece: int, as_call: bool) -> list:
    text = json.dumps({"text": PROSE * (characters // len(PROSE))})
    pieces = [text[start : start + piece] for start in range(0, len(text), piece)]
    if as_call:
        body = [CallStart(0, "id", "save"), *(CallArguments(0, each) for each in pieces), CallEnd(0)]
    else:
        body = [Text(each.replace("\\n", " ")) for each in pieces]
    return [Start(Request()), *body, Finish(), Usage()]


async def cost(stage: Operator, events: list, traced: bool = False) -> float:
    """Microseconds per event: the best of three runs."""
    runs = []
    for _ in range(3):
        began = time.process_time()
        with trace() if traced else nullcontext():
            async with stage.stream(events) as output:
                async for _ in output:
                    pass
        runs.append(time.process_time() - began)
    return min(runs) / len(events) * 1e6


async def longest_stall(stage: Operator, events: list) -> float:
    """Milliseconds of CPU between two turns of the event loop."""
    task, longest = asyncio.create_task(stage.collect(events)), 0.0
    while not task.done():
        began = time.process_time()
        await asyncio.sleep(0)
        longest = max(longest, time.process_time() - began)
    task.result()
    return longest * 1000


async def main() -> None:
    cases = {
        "aiostream map (peer)": (Operator(pipe.map(lambda event: event)), False),
        "tap": (op.tap(id), False),
        "report": (op.report(id), False),
        "timeout": (op.timeout(60, 60), False),
        "sentences": (op.sentences(), False),
        "redact, content": (op.redact(EMAIL), False),
        "redact, arguments": (op.redact(EMAIL), True),
        "guard": (op.guard("poison"), False),
        "extract": (op.extract(Note, "save"), True),
    }
    floor = await cost(nothing, stream(40_000, 4, False))
    print(f"a stage that does nothing: {floor:.2f} µs per token")
    print(f"the same, traced: {await cost(nothing, stream(40_000, 4, False), traced=True) / floor:.1f}x")
    print(f"{'':22}{'1,000 tokens':>14}{'100,000':>10}{'stall on one 1 MB delta':>26}")
    for name, (stage, as_call) in cases.items():
        small, large = [await cost(stage, stream(size, 4, as_call)) / floor for size in (4_000, 400_000)]
        stall = await longest_stall(stage, stream(2**20, 2**21, as_call))
        print(f"{name:22}{small:13.1f}x{large:9.1f}x{stall:23.1f} ms")


if __name__ == "__main__":
    asyncio.run(main())
