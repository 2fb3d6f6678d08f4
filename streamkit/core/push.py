"""Stages that are fed their input. Neighbours share one generator, and deltas skip the idle ones.

A token that arrives alone finds its stream's state gone from the CPU's caches. Resuming a generator
for every stage then costs more than all the parsing.
"""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Iterable, Sequence
from contextlib import aclosing, asynccontextmanager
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


class PushStage(ABC, Generic[In, Out]):
    """One run of a stage that seldom has to wait."""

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

    def over(self, source: AsyncIterator[In]) -> "Row[Out]":
        return Row(source, (self,))


_Stages = tuple[PushStage[Any, Any], ...]


class Row(Generic[Out]):
    """What leaves some push stages that stand in a row."""

    def __init__(self, source: AsyncIterator[Any], stages: _Stages) -> None:
        self._source, self._stages = source, stages
        self._items: AsyncGenerator[Out, None] | None = None

    def __aiter__(self) -> AsyncIterator[Out]:
        self._items = self._items or _through(self._source, self._stages, last=True)
        return self._items

    def __anext__(self) -> Awaitable[Out]:
        return anext(aiter(self))

    async def aclose(self) -> None:
        if self._items:
            await self._items.aclose()

    def joined_to(self, earlier: object) -> "Row[Out]":
        """One row for both, if this one reads `earlier`. Nothing else may read that, before or after."""
        if isinstance(earlier, Row) and earlier is self._source:
            return Row(earlier._source, earlier._stages + self._stages)
        return self


async def iterate(items: Iterable[Out]) -> AsyncGenerator[Out, None]:
    for item in items:
        yield item


async def _through(source: AsyncIterator[Any], stages: _Stages, *, last: bool) -> AsyncGenerator[Any, None]:
    """`last` says that the stages get nothing after this source."""
    busy: _Stages | None = None  # Those that need deltas, while that is known.
    async for item in source:
        is_delta = type(item) in DELTAS
        if not is_delta:
            busy = None
        for stage in stages if busy is None else busy:
            item = stage.feed(item)
            if type(item) is not Several:
                continue
            if item.items:
                later = stages[stages.index(stage) + 1 :]
                async with _passed_on(item, later, last=stage.is_done()) as outputs:
                    async for output in outputs:
                        yield output
                if any(other.is_done() for other in stages):
                    return
                busy = None
            break
        else:
            yield item
        if is_delta and busy is None:
            busy = tuple(stage for stage in stages if not stage.is_idle())
        del item  # While it is still in the CPU's caches.
    for position, stage in enumerate(stages if last else (), 1):
        if (held := stage.flush()).items:
            async with _passed_on(held, stages[position:], last=True) as outputs:
                async for output in outputs:
                    yield output
            return


@asynccontextmanager
async def _passed_on(
    several: Several[Any], stages: _Stages, *, last: bool
) -> AsyncIterator[AsyncIterator[Any]]:
    items = iterate(several.items) if isinstance(several.items, Sequence) else several.items
    async with aclosing(items), aclosing(_through(items, stages, last=last)) as outputs:
        yield outputs
