"""Runs a synchronous state machine for each choice of a stream."""

from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable
from contextlib import aclosing
from typing import Protocol

import anyio.lowlevel
import anyio.to_thread

from streamkit.core.events import DELTAS, Event, Finish, FinishReason, Start, Usage
from streamkit.core.push import PushStage, Row, Several
from streamkit.core.request import Request

_FRAMING = frozenset({Start, Finish, Usage})
_SLICE = 4096
"""Longer text is fed in slices, so that other requests get their turn."""


class Deferred(Event, frozen=True):
    """Stands, in a machine's output, for events that take too long to work out on the event loop."""

    work: Callable[[], list[Event]]


class Machine(Protocol):
    """Sees the deltas of one choice. What it returns is given that choice's index."""

    def feed(self, event: Event, /) -> Iterable[Event]:
        """The events that can leave now, including any that the machine does not know."""

    def flush(self, reason: FinishReason | None, /) -> Iterable[Event]:
        """Whatever is still held. `reason` is None if the stream ended without a `Finish`."""


def per_choice(events: AsyncIterator[Event], make: Callable[[Request], Machine | None]) -> Row[Event]:
    """Give each choice the machine that `make` builds from its request; None leaves it alone.

    Held output is flushed before the choice's `Finish`, and dropped on an error or cancellation.
    A choice with no `Start` gets an empty request.
    """
    return _PerChoice(make).over(events)


class _PerChoice(PushStage[Event, Event]):
    __slots__ = ("_choice", "_machine", "_machines", "_make", "_started")

    def __init__(self, make: Callable[[Request], Machine | None]) -> None:
        self._make = make
        self._machines: dict[int, Machine | None] = defaultdict(lambda: make(Request()))
        self._started = False
        # Those of the latest event, since the table is seldom in the CPU's caches.
        self._choice: int | None = None
        self._machine: Machine | None = None

    def feed(self, event: Event) -> Event | Several[Event]:
        choice = event.choice
        if type(event) in _FRAMING:
            self._choice = self._machine = None
            return self._frame(event)
        if choice != self._choice:
            self._choice, self._machine = choice, self._machines[choice]
        if (machine := self._machine) is None:
            return event
        if type(event) in DELTAS and len(text := event.text) > _SLICE:  # type: ignore[attr-defined]
            return Several(_in_slices(machine, event, text))
        outputs = [*machine.feed(event)]
        if getattr(machine, "passes_all", False):  # From here on, so later deltas need not reach it.
            outputs += self._held(choice, None)
            self._machines[choice] = self._machine = None
        elif len(outputs) == 1 and type(only := outputs[0]) in DELTAS:
            return only if only.choice == choice else only.replace(choice=choice)
        return _several(_of_choice(outputs, choice))

    def flush(self) -> Several[Event]:
        return _several([event for choice in list(self._machines) for event in self._held(choice, None)])

    def is_idle(self) -> bool:
        # Where choices have no `Start`, any delta may open one.
        return self._started and all(machine is None for machine in self._machines.values())

    def _frame(self, event: Event) -> Event | Several[Event]:
        if isinstance(event, Start):
            self._started, self._machines[event.choice] = True, self._make(event.request)
        elif isinstance(event, Finish) and (held := self._held(event.choice, event.reason)):
            return _several([*held, event])
        return event

    def _held(self, choice: int, reason: FinishReason | None) -> list[Event]:
        machine = self._machines.pop(choice, None)
        return [] if machine is None else _of_choice(machine.flush(reason), choice)


def _of_choice(events: Iterable[Event], choice: int) -> list[Event]:
    return [event if event.choice == choice else event.replace(choice=choice) for event in events]


def _several(events: list[Event]) -> Several[Event]:
    return Several(_when_worked_out(events) if Deferred in map(type, events) else events)


async def _when_worked_out(events: list[Event]) -> AsyncGenerator[Event, None]:
    for event in events:
        if isinstance(event, Deferred):
            results = await anyio.to_thread.run_sync(event.work, abandon_on_cancel=True)
            for result in _of_choice(results, event.choice):
                yield result
        else:
            yield event


async def _in_slices(machine: Machine, delta: Event, text: str) -> AsyncGenerator[Event, None]:
    for start in range(0, len(text), _SLICE):
        outputs = machine.feed(delta.replace(text=text[start : start + _SLICE]))
        async with aclosing(_when_worked_out(_of_choice(outputs, delta.choice))) as events:
            async for event in events:
                yield event
        await anyio.lowlevel.checkpoint()
