"""Runs a synchronous state machine for each choice of a stream."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable
from typing import Protocol

import anyio.lowlevel
import anyio.to_thread

from streamkit.core.events import CallArguments, Event, Finish, FinishReason, Reasoning, Start, Text, Usage
from streamkit.core.request import Request

_DELTAS = frozenset({Text, Reasoning, CallArguments})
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


async def per_choice(
    events: AsyncIterator[Event], make: Callable[[Request], Machine | None]
) -> AsyncGenerator[Event, None]:
    """Give each choice the machine that `make` builds from its request; None leaves it alone.

    Held output is flushed before the choice's `Finish`, and dropped on an error or cancellation.
    A choice with no `Start` gets an empty request.
    """
    machines: dict[int, Machine | None] = {}
    async for event in events:
        kind, choice = type(event), event.choice
        if kind is Start:
            machines[choice] = make(event.request)  # type: ignore[attr-defined]
        elif kind is Finish:
            for output in await _flush(machines.pop(choice, None), choice, event.reason):  # type: ignore[attr-defined]
                yield output
        elif kind is not Usage:
            if choice not in machines:
                machines[choice] = make(Request())
            if (machine := machines[choice]) is not None:
                if kind in _DELTAS and len(text := event.text) > _SLICE:  # type: ignore[attr-defined]
                    for start in range(0, len(text), _SLICE):
                        piece = event.replace(text=text[start : start + _SLICE])
                        for output in await _finished(machine.feed(piece), choice):
                            yield output
                        await anyio.lowlevel.checkpoint()
                    continue
                for output in machine.feed(event):
                    if type(output) is Deferred:
                        for result in await _finished([output], choice):
                            yield result
                    else:
                        yield output if output.choice == choice else output.replace(choice=choice)
                continue
        yield event
    for choice, machine in machines.items():
        for output in await _flush(machine, choice, None):
            yield output


async def _flush(machine: Machine | None, choice: int, reason: FinishReason | None) -> list[Event]:
    return [] if machine is None else await _finished(machine.flush(reason), choice)


async def _finished(outputs: Iterable[Event], choice: int) -> list[Event]:
    events: list[Event] = []
    for output in outputs:
        if isinstance(output, Deferred):
            events += await anyio.to_thread.run_sync(output.work, abandon_on_cancel=True)
        else:
            events.append(output)
    return [event.replace(choice=choice) for event in events]
