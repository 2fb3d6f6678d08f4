"""Stages that seldom wait. Neighbours among them share one generator, and deltas skip the idle ones.

A token that arrives alone finds its stream's state gone from the CPU's caches. Resuming a generator
for every stage then costs more than all the parsing.
"""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Iterable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from streamkit.core.events import DELTAS

In = TypeVar("In")
Out = TypeVar("Out")


@dataclass(slots=True)
class Several(Generic[Out]):
    """Any number of outputs. A generator may wait between them."""

    items: Sequence[Out] | AsyncGenerator[Out, None] = ()


def each(outputs: Iterable[Out]) -> Out | Several[Out]:
    items = [*outputs]
    return items[0] if len(items) == 1 else Several(items)


class Step(ABC, Generic[In, Out]):
    """One run of a stage."""

    __slots__ = ()

    @abstractmethod
    def feed(self, item: In, /) -> Out | Several[Out]:
        """An event that is made of a delta, and is none itself, must leave in `Several`."""

    def flush(self) -> Several[Out]:
        """What follows the last input. After an error or cancellation it is not called."""
        return Several()

    def is_idle(self) -> bool:
        """Whether deltas can go round it, until it is fed something else."""
        return False

    def is_done(self) -> bool:
        """Whether the `Several` that it has just returned ends the stream."""
        return False

    def over(self, source: AsyncIterator[In]) -> "Stepped[Out]":
        return Stepped(source, (self,))


class Stepped(Generic[Out]):
    """What leaves a row of steps."""

    def __init__(self, source: AsyncIterator[Any], steps: tuple[Step[Any, Any], ...]) -> None:
        self._source, self._steps = source, steps
        self._items: AsyncGenerator[Out, None] | None = None

    def __aiter__(self) -> AsyncIterator[Out]:
        self._items = self._items or _through(self._source, self._steps, last=True)
        return self._items

    def __anext__(self) -> Awaitable[Out]:
        return anext(aiter(self))

    async def aclose(self) -> None:
        if self._items:
            await self._items.aclose()

    def joined_to(self, earlier: object) -> "Stepped[Out]":
        """One row for both, if `earlier` is the row that this one reads, and nothing else reads it."""
        if isinstance(earlier, Stepped) and earlier is self._source:
            return Stepped(earlier._source, earlier._steps + self._steps)
        return self


async def iterate(items: Iterable[Out]) -> AsyncGenerator[Out, None]:
    for item in items:
        yield item


async def _through(
    source: AsyncIterator[Any], steps: tuple[Step[Any, Any], ...], *, last: bool
) -> AsyncGenerator[Any, None]:
    """`last` says that the steps get nothing after this source."""
    busy: Sequence[Step[Any, Any]] = steps
    async for item in source:
        only_deltas = type(item) in DELTAS
        for step in busy if only_deltas else steps:
            item = step.feed(item)
            if type(item) is Several:
                break
        else:
            yield item
        if type(item) is Several and item.items:
            later, only_deltas = steps[steps.index(step) + 1 :], False
            async with _opened(item) as items, aclosing(_through(items, later, last=step.is_done())) as rest:
                async for output in rest:
                    yield output
            if any(step.is_done() for step in steps):
                return
        if not only_deltas:
            busy = steps
        elif busy is steps:
            busy = [step for step in steps if not step.is_idle()]
        del item  # While it is still in the CPU's caches.
    for position, step in enumerate(steps if last else (), 1):
        if (held := step.flush()).items:
            async with _opened(held) as items, aclosing(_through(items, steps[position:], last=True)) as rest:
                async for output in rest:
                    yield output
            return


def _opened(several: Several[Out]) -> aclosing[AsyncGenerator[Out, None]]:
    items = several.items
    return aclosing(iterate(items) if isinstance(items, Sequence) else items)
