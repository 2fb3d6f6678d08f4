"""Makes each choice's finish reason agree with what the choice holds."""

from collections.abc import AsyncIterator
from typing import Literal

from streamkit.core.errors import unfinished
from streamkit.core.events import NATURAL_ENDS, CallStart, Event, Finish, FinishReason, Start
from streamkit.core.operator import configurable


@configurable
async def fix_finish_reason(
    events: AsyncIterator[Event], named: Literal["stop", "tool_calls"] = "stop"
) -> AsyncIterator[Event]:
    """A natural stop after calls is `tool_calls`, or `named` under a named `tool_choice`.

    `length` and `content_filter` are kept. A choice that starts and never finishes is an error.
    """
    after_calls: dict[int, FinishReason] = {}
    natural: dict[int, FinishReason] = {}
    async for event in events:
        if type(event) is Start:
            after_calls[event.choice] = named if event.request.tool_choice.mode == "named" else "tool_calls"
        elif type(event) is CallStart:
            natural[event.choice] = after_calls.get(event.choice, "tool_calls")
        elif type(event) is Finish:
            after_calls.pop(event.choice, None)
            reason = natural.pop(event.choice, "stop")
            if event.reason in NATURAL_ENDS:
                event = event.replace(reason=reason)
        yield event
    if after_calls:
        raise unfinished(min(after_calls))
