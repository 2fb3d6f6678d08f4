"""An operator maps one async iterator to another. `|` joins operators into one."""

import functools
import inspect
from collections.abc import AsyncIterable, AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, get_origin

import anyio
from aiostream.core import Stream

from streamkit.core.push import Row, iterate
from streamkit.core.tracing import Watched, current_span

In = TypeVar("In", contravariant=True)
Out = TypeVar("Out", covariant=True)
A = TypeVar("A")
B = TypeVar("B")
Options = ParamSpec("Options")


class Operator(Generic[In, Out]):
    """Immutable configuration. All state belongs to a run, so one operator can serve many at once."""

    def __init__(
        self, function: Callable[[AsyncIterator[In]], AsyncIterable[Out]], name: str | None = None
    ) -> None:
        _check_is_stage(function)
        self.function = function
        self.name: str = name or str(getattr(function, "__name__", type(function).__name__))

    @property
    def stages(self) -> tuple["Operator[Any, Any]", ...]:
        return (self,)

    def __or__(
        self, other: "Operator[Out, B] | Callable[[AsyncIterator[Out]], AsyncIterable[B]]"
    ) -> "Operator[In, B]":
        return Pipeline(*self.stages, *_as_operator(other).stages)

    def __ror__(self, other: Callable[[AsyncIterator[A]], AsyncIterable[In]]) -> "Operator[A, Out]":
        return Pipeline(_as_operator(other), *self.stages)

    def __repr__(self) -> str:
        return f"<Operator {self.name}>"

    @asynccontextmanager
    async def stream(
        self, source: AsyncIterable[In] | Sequence[In] | In
    ) -> AsyncIterator[AsyncIterator[Out]]:
        """Run on an async iterable, a list, or one item. Leaving the block closes every stage."""
        opened: list[AsyncIterator[Any]] = []
        try:
            items = _noted_in(opened, _as_iterable(source))
            items = aiter(items)  # The caller may read a `Row` too, so ours must not be joined to it.
            if (parent := current_span.get()) is None or not parent.trace.active:
                for stage in self.stages:
                    output = stage.function(items)
                    items = _noted_in(opened, output.joined_to(items) if isinstance(output, Row) else output)
            else:
                spans = parent.open_run([stage.name for stage in self.stages])
                for stage, span in zip(self.stages, spans, strict=True):
                    output = stage.function(Watched(items, span, "received"))
                    items = Watched(_noted_in(opened, output), span, "emitted")
            yield aiter(items)
        finally:
            with anyio.CancelScope(shield=True):
                await _close_all(opened)

    async def collect(self, source: AsyncIterable[In] | Sequence[In] | In) -> list[Out]:
        """Run to the end and return all the output."""
        async with self.stream(source) as items:
            return [item async for item in items]

    async def result(self, source: AsyncIterable[In] | Sequence[In] | In) -> Out:
        """Run to the end and return the last item, such as the `Answer` of a `fold`."""
        if not (items := await self.collect(source)):
            raise ValueError(f"{self.name} yielded nothing")
        return items[-1]


class Pipeline(Operator[In, Out]):
    """Stages in a row. With none, it passes its input on."""

    def __init__(self, *stages: Operator[Any, Any]) -> None:
        self.name = " | ".join(stage.name for stage in stages)
        self._stages = tuple(part for stage in stages for part in stage.stages)

    @property
    def stages(self) -> tuple[Operator[Any, Any], ...]:
        return self._stages

    async def function(self, source: AsyncIterator[In]) -> AsyncIterator[Out]:
        async with self.stream(source) as items:
            async for item in items:
                yield item


def operator(function: Callable[[AsyncIterator[A]], AsyncIterable[B]]) -> Operator[A, B]:
    """Make a stage of an async generator that takes its input stream."""
    return Operator(function)


def configurable(
    function: Callable[Concatenate[AsyncIterator[A], Options], AsyncIterable[B]],
) -> Callable[Options, Operator[A, B]]:
    """Like `operator`, for a generator that takes options too: call the result with them."""
    _check_is_stage(function)
    signature = inspect.signature(function)

    @functools.wraps(function)
    def configure(*args: Options.args, **kwargs: Options.kwargs) -> Operator[A, B]:
        signature.bind(None, *args, **kwargs)  # A wrong option fails here, not in the first run.
        return Operator(lambda items: function(items, *args, **kwargs), function.__name__)

    vars(configure)["generator"] = function  # The TOML loader reads options and stream types from it.
    return configure


def _as_operator(stage: Any) -> Operator[Any, Any]:
    return stage if isinstance(stage, Operator) else Operator(stage)


def _check_is_stage(function: Any) -> None:
    if not callable(function):
        raise TypeError(f"{function!r} is not a stage")
    name, returns = getattr(function, "__name__", ""), getattr(function, "__annotations__", {}).get("return")
    if hasattr(function, "generator") or get_origin(returns) is Operator:
        raise TypeError(f"{name} takes options: write {name}()")
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        raise TypeError(f"{name} must be an async generator: an `async def` that uses `yield`")


def _as_iterable(source: Any) -> AsyncIterable[Any]:
    if isinstance(source, AsyncIterable):
        return source
    return iterate(source if isinstance(source, list | tuple) else [source])


async def _inside_context(stream: Stream[A]) -> AsyncIterator[A]:
    async with stream.stream() as items:
        async for item in items:
            yield item


def _noted_in(opened: list[AsyncIterator[Any]], iterable: AsyncIterable[A]) -> AsyncIterator[A]:
    if isinstance(iterable, Stream):
        iterable = _inside_context(iterable)
    iterator = iterable if isinstance(iterable, Row) else aiter(iterable)
    opened.append(iterator)
    return iterator


async def _close_all(opened: list[AsyncIterator[Any]]) -> None:
    """Each stage is closed on its own: a generator that never started cannot close its source."""
    async with AsyncExitStack() as stack:  # Made only now, since it would be a sixth of a run's memory.
        for iterator in opened:
            if close := getattr(iterator, "aclose", None):
                stack.push_async_callback(close)
