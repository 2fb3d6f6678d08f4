"""Fails a stream that has gone silent."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from pydantic import PositiveFloat

from streamkit.core.errors import BackendError
from streamkit.core.events import Event, Start
from streamkit.core.operator import configurable


@configurable
async def timeout(
    events: AsyncIterator[Event], first_token: PositiveFloat | None = None, idle: PositiveFloat | None = None
) -> AsyncIterator[Event]:
    """Fail with a 504 after `first_token` seconds with no output, or `idle` seconds between events.

    Only time spent waiting on the source counts, so a slow reader never causes a time-out.
    """
    clock = asyncio.get_running_loop().time
    alarm, started, left = _Alarm(), False, first_token
    try:
        while True:
            began = clock()
            alarm.set(None if left is None else began + left)
            try:
                event = await anext(events, None)
            except asyncio.CancelledError:
                if not alarm.rang_alone():
                    raise
                silence = (
                    f"no further output for {idle} s" if started else f"no output within {first_token} s"
                )
                raise BackendError(f"the model sent {silence}", status=504, code="timeout") from None
            alarm.set(None)
            if event is None:
                return
            if started or type(event) is not Start:
                started, left = True, idle
            elif left is not None:
                left -= clock() - began
            yield event
    finally:
        alarm.close()


class _Alarm:
    """Cancels the waiting task. Its timer moves only when it fires, not with every token."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = 0.0
        self._deadline: float | None = None
        self._task: asyncio.Task[Any] | None = None
        self._rang = False

    def set(self, deadline: float | None) -> None:
        self._deadline = deadline
        if deadline is not None:
            self._task = asyncio.current_task(self._loop)
            if self._timer is None or deadline < self._timer_due:
                self._schedule(deadline)

    def rang_alone(self) -> bool:
        """Whether the task was cancelled by this alarm and by nothing else."""
        return self._rang and self._task is not None and self._task.uncancel() == 0

    def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()

    def _schedule(self, due: float) -> None:
        self.close()
        self._timer, self._timer_due = self._loop.call_at(due, self._fire), due

    def _fire(self) -> None:
        self._timer = None
        if self._deadline is None or self._task is None:
            return
        if self._deadline > self._timer_due:
            self._schedule(self._deadline)
        else:
            self._rang = self._task.cancel()
