"""The parts of the contract that concern how a source is treated. Each returns its complaint, or None."""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import chain, repeat

from streamkit.core.errors import BackendError
from streamkit.core.events import Event, Finish, Start, Text, Usage
from streamkit.testing.cuts import cut, length
from streamkit.testing.subject import Source, Subject

_MOST_AHEAD = 5000
_PATIENCE = 2
"""Seconds to wait for a stage that may be stuck. One that keeps the contract never causes a wait."""


async def check_reading_ahead(subject: Subject) -> str | None:
    prose = repeat(Text("The river runs on, and on, to the sea. "), 2 * _MOST_AHEAD)
    source = Source(chain([subject.start], prose), hangs=True, turns=True)

    async def read_a_little() -> None:
        async with subject.open(source) as events:
            async for event in events:
                if not isinstance(event, Start):
                    break
            while source.pulled <= _MOST_AHEAD:
                before = source.pulled
                await _let_others_run()
                if source.pulled == before:
                    break

    await _until_done_or_waiting(asyncio.create_task(read_a_little()), source)
    if source.pulled > _MOST_AHEAD:
        return f"it reads ahead without bound: over {_MOST_AHEAD} events went in for the first that came out"
    return None


async def check_closing(subject: Subject) -> str | None:
    size = length(subject.sample)
    head = [event for event in cut(subject.sample, range(size)) if not isinstance(event, Finish | Usage)]
    scenarios: dict[str, Callable[[Subject, list[Event]], Awaitable[tuple[Source, str | None]]]] = {
        "a break": _break,
        "an error": _fail,
        "cancellation": _cancel,
    }
    for events in (head[: len(head) // 2 + 1], head):
        for name, scenario in scenarios.items():
            tasks = asyncio.all_tasks()
            source, complaint = await scenario(subject, events)
            closed = source.closed
            await _let_others_run()
            for task in asyncio.all_tasks() - tasks:
                task.cancel()
                complaint = complaint or "it leaves a task running"
            if complaint or not closed:
                return f"on {name}, {complaint or 'it does not close its source'}"
    return None


async def _break(subject: Subject, events: list[Event]) -> tuple[Source, str | None]:
    source = Source(events, hangs=True, turns=True)

    async def read_one() -> None:
        async with subject.open(source) as output:
            await anext(output, None)

    task = asyncio.create_task(read_one())
    await asyncio.wait([task], timeout=_PATIENCE)
    if not task.done():
        task.cancel()
        return source, "it does not stop"
    if task.cancelled() or task.exception():
        return source, f"it raises {'CancelledError' if task.cancelled() else repr(task.exception())}"
    return source, None


async def _fail(subject: Subject, events: list[Event]) -> tuple[Source, str | None]:
    failure = BackendError("the source failed", status=400)  # Not worth a retry.
    source = Source(events, failure, turns=True)
    task = asyncio.create_task(subject.run(source))
    await asyncio.wait([task], timeout=_PATIENCE)
    if not task.done():
        task.cancel()
        return source, "it hangs"
    if task.exception() is None and source.ran_out.is_set():
        return source, "it swallows the error, so that a failure looks like a finished answer"
    return source, None


async def _cancel(subject: Subject, events: list[Event]) -> tuple[Source, str | None]:
    source = Source(events, hangs=True, turns=True)
    task = asyncio.create_task(subject.run(source))
    if await _until_done_or_waiting(task, source) and not task.cancelled():
        return source, "it swallows the cancellation"
    return source, None


async def _until_done_or_waiting(task: asyncio.Task[object], source: Source) -> bool:
    """Cancel the task once its source has run out. False if it ended before that."""
    ran_out = asyncio.create_task(source.ran_out.wait())
    await asyncio.wait([task, ran_out], return_when=asyncio.FIRST_COMPLETED)
    ran_out.cancel()
    cancelled = task.cancel()
    await asyncio.wait([task], timeout=_PATIENCE)
    if task.done() and not task.cancelled():
        task.exception()  # Seen, so that asyncio does not log it: other checks report errors.
    return cancelled


async def _let_others_run() -> None:
    for _ in range(20):
        await asyncio.sleep(0)
