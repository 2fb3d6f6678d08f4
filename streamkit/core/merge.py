"""Runs one pipeline on several requests at once."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import anyio

from streamkit.core.errors import unfinished
from streamkit.core.events import Event, Start, Usage
from streamkit.core.operator import Operator
from streamkit.core.request import Request

_QUEUE_LENGTH = 64


@dataclass
class Child:
    """The progress of one request of a group. It stays readable after a failure or cancellation."""

    request: Request
    state: Literal["waiting", "sent", "admitted", "finished", "failed", "cancelled"] = "waiting"
    """One that was never sent stays `waiting`."""
    error: Exception | None = None
    spent: Callable[[], Usage] = Usage


async def merge(
    inner: Operator[Request, Event], children: Sequence[Child], concurrency: int
) -> AsyncGenerator[tuple[int, Event], None]:
    """Yield each event with its child's position. The first failure cancels the rest and is raised."""
    queue: asyncio.Queue[tuple[int, Event] | Exception | None] = asyncio.Queue(_QUEUE_LENGTH)
    turn = asyncio.Semaphore(concurrency)
    # Not `Task.cancelling`: before Python 3.13, a `TaskGroup` that fails within a child leaves that set.
    cancelled: set[asyncio.Task[None]] = set()

    def cancel_running() -> None:
        for task in tasks:
            if task is not asyncio.current_task() and task not in cancelled:
                cancelled.add(task)
                task.cancel()

    async def run(position: int, child: Child) -> None:
        async with turn:
            child.state = "sent"
            try:
                async with inner.stream(child.request) as events:
                    async for event in events:
                        if isinstance(event, Start):
                            child.state, child.spent = "admitted", event.spent
                        await queue.put((position, event))
                child.state = "finished"
            except Exception as error:
                child.state, child.error = "failed", error
            except asyncio.CancelledError:
                child.state = "cancelled"
                if tasks[position] in cancelled:
                    raise
                child.error = unfinished(position)
            if child.error and tasks[position] not in cancelled:
                cancel_running()  # Before the turn passes on, so that no waiting child is sent.
        if tasks[position] not in cancelled:
            await queue.put(child.error)

    # Plain tasks, because a generator must not yield inside a task group.
    tasks = [asyncio.create_task(run(position, child)) for position, child in enumerate(children)]
    try:
        for _ in children:
            while (item := await queue.get()) is not None:
                if isinstance(item, Exception):
                    raise item
                yield item
    finally:
        cancel_running()
        with anyio.CancelScope(shield=True):
            await asyncio.wait(tasks)
