"""Runs the operator under test on a source that notes how it is treated."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Self

from streamkit.core.events import Event, Start
from streamkit.core.operator import Operator
from streamkit.core.request import Request
from streamkit.testing.cuts import describe

Wrap = Callable[[Operator[Request, Event]], Operator[Request, Event]]


class Source:
    """Yields the events, then ends, fails, or waits for ever. `turns` lets other tasks run in between."""

    def __init__(
        self,
        events: Iterable[Event],
        failure: Exception | None = None,
        hangs: bool = False,
        turns: bool = False,
    ) -> None:
        self.pulled = 0
        self.closed = False
        self.ran_out = asyncio.Event()
        self._events = iter(events)
        self._failure, self._hangs, self._turns = failure, hangs, turns

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if self._turns:
            await asyncio.sleep(0)
        if (event := next(self._events, None)) is not None:
            self.pulled += 1
            return event
        self.ran_out.set()
        if self._hangs:
            await asyncio.Future()
        raise self._failure or StopAsyncIteration

    async def aclose(self) -> None:
        self.closed = True


@dataclass(frozen=True)
class Subject:
    stage: Any
    wraps: bool
    ignore: tuple[type[Event], ...]
    sample: list[Event]
    """The stream to try it on, with its deltas joined."""

    @property
    def start(self) -> Start:
        return next((event for event in self.sample if isinstance(event, Start)), Start(Request()))

    def open(self, source: Source) -> AbstractAsyncContextManager[AsyncIterator[Event]]:
        if self.wraps:
            wrap: Wrap = self.stage
            return wrap(Operator(lambda requests: source, "source")).stream(self.start.request)
        stage: Operator[Event, Event] = self.stage
        return stage.stream(source)

    async def run(self, source: Source) -> list[Event]:
        async with self.open(source) as events:
            return [event async for event in events]

    async def outcome(self, source: Source, choice: int | None = None) -> list[str]:
        """What a run gives, in comparable lines; with `choice`, only that one's."""
        try:
            events = await self.run(source)
        except Exception as error:
            return [f"raised {error!r}"]
        if choice is not None:
            events = [event.replace(choice=0) for event in events if event.choice == choice]
        return self.describe(events)

    def describe(self, events: Iterable[Event]) -> list[str]:
        return describe(event for event in events if not isinstance(event, self.ignore))
