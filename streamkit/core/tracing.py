"""Watches what every stage receives and emits, with no change to the pipeline.

`Operator.stream` looks for a current span once per run. With none, its stages are joined directly.
"""

import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

current_span: ContextVar["Span | None"] = ContextVar("current_span", default=None)


class Step(NamedTuple):
    time: float
    span: "Span"
    kind: Literal["received", "emitted", "finished", "failed", "cancelled"]
    item: Any
    """What was received or emitted, or the error."""


@dataclass(eq=False, repr=False)
class Span:
    """One run of one stage."""

    name: str
    trace: "Trace"
    parent: "Span | None" = None
    received: list[Any] = field(default_factory=list)
    emitted: list[Any] = field(default_factory=list)
    outcome: Literal["finished", "failed", "cancelled"] | None = None
    """None if its reader stopped before the end, or has yet to get there."""
    runs: list[list["Span"]] = field(default_factory=list)
    """The stages of each pipeline that it ran, such as the children of a fan-out."""

    def __repr__(self) -> str:
        return f"{self.name}: {len(self.received)} in, {len(self.emitted)} out, {self.outcome or 'left open'}"

    def open_run(self, names: list[str]) -> list["Span"]:
        self.runs.append([Span(name, self.trace, self) for name in names])
        return self.runs[-1]

    def walk(self, depth: int = 0) -> Iterator[tuple[int, "Span"]]:
        for run in self.runs:
            for span in run:
                yield depth, span
                yield from span.walk(depth + 1)


class Trace:
    def __init__(self, clock: Callable[[], float]) -> None:
        self.steps: list[Step] = []
        """Everything that happened, in order."""
        self.root = Span("", self)
        self.active = True
        self.clock = clock

    def spans(self, name: str | None = None) -> list[Span]:
        """Every run of every stage, or of those with this name."""
        return [span for _, span in self.root.walk() if name in (None, span.name)]

    def __str__(self) -> str:
        return "\n".join(f"{'  ' * depth}{span!r}" for depth, span in self.root.walk())


@contextmanager
def trace(clock: Callable[[], float] = time.perf_counter) -> Iterator[Trace]:
    """Keep every item of the runs that start in this block, in this task or in one that it creates."""
    watching = Trace(clock)
    token = current_span.set(watching.root)
    try:
        yield watching
    finally:
        watching.active = False
        current_span.reset(token)


class Watched:
    """The input or the output of a traced stage."""

    def __init__(self, items: AsyncIterator[Any], span: Span, side: Literal["received", "emitted"]) -> None:
        self._items, self._span, self._side = items, span, side

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        span, is_output = self._span, self._side == "emitted"
        # Whatever the stage starts while it works on an item belongs to it, tasks included.
        outer = current_span.get()
        current_span.set(span if is_output else span.parent)
        try:
            item = await anext(self._items)
        except BaseException as error:
            if is_output and span.trace.active:
                ended = isinstance(error, StopAsyncIteration)
                span.outcome = (
                    "finished" if ended else "failed" if isinstance(error, Exception) else "cancelled"
                )
                span.trace.steps.append(
                    Step(span.trace.clock(), span, span.outcome, None if ended else error)
                )
            raise
        finally:
            current_span.set(outer)
        if span.trace.active:
            (span.emitted if is_output else span.received).append(item)
            span.trace.steps.append(Step(span.trace.clock(), span, self._side, item))
        return item

    async def aclose(self) -> None:
        if close := getattr(self._items, "aclose", None):
            await close()
