"""Makes each choice's finish reason agree with what the choice holds."""

from collections.abc import AsyncIterator
from typing import Literal

from streamkit.core.errors import unfinished
from streamkit.core.events import NATURAL_ENDS, CallStart, Event, Finish, FinishReason, Start
from streamkit.core.operator import configurable
from streamkit.core.push import PushStage, Several


@configurable
def fix_finish_reason(
    events: AsyncIterator[Event], named: Literal["stop", "tool_calls"] = "stop"
) -> AsyncIterator[Event]:
    """A natural stop after calls is `tool_calls`, or `named` under a named `tool_choice`.

    `length` and `content_filter` are kept. A choice that starts and never finishes is an error.
    """
    return _Fixer(named).over(events)


class _Fixer(PushStage[Event, Event]):
    def __init__(self, named: FinishReason) -> None:
        self._named = named
        self._after_calls: dict[int, FinishReason] = {}
        self._natural: dict[int, FinishReason] = {}

    def feed(self, event: Event) -> Event | Several[Event]:
        if type(event) is Start:
            is_named = event.request.tool_choice.mode == "named"
            self._after_calls[event.choice] = self._named if is_named else "tool_calls"
        elif type(event) is CallStart:
            self._natural[event.choice] = self._after_calls.get(event.choice, "tool_calls")
        elif type(event) is Finish:
            self._after_calls.pop(event.choice, None)
            reason = self._natural.pop(event.choice, "stop")
            if event.reason in NATURAL_ENDS:
                event = event.replace(reason=reason)
        return event

    def flush(self) -> Several[Event]:
        if self._after_calls:
            raise unfinished(min(self._after_calls))
        return Several()

    def is_idle(self) -> bool:
        return True
