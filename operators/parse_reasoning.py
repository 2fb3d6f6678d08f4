"""Separates reasoning from the answer."""

from streamkit.core.events import Event
from streamkit.core.machine import Machine, per_choice
from streamkit.core.operator import Operator
from streamkit.core.request import Request
from streamkit.dialects.parser import reasoning_machine
from streamkit.dialects.table import ReasoningSpec, calls_within, reasoning_dialect


def parse_reasoning(dialect: ReasoningSpec | None = None) -> Operator[Event, Event]:
    """Turn a leading block of `Text` into `Reasoning`, and remove the markers that frame the turn.

    By default the dialect is the request's. The output starts inside the block if the request's
    `reasoning_open` says so, or if there is no prompt and the dialect given here always does.
    """
    given = reasoning_dialect(dialect)

    def make(request: Request) -> Machine | None:
        calls = request.dialect.calls if request.callable_tools else None
        if dialect is None:
            return reasoning_machine(request.dialect.reasoning, calls, request)
        if given and given.starts_open and request.prompt is None and request.thinking is not False:
            request = request.replace(reasoning_open=True)
        if calls is None and request.tool_choice.mode != "none":
            calls = calls_within(given)
        return reasoning_machine(given, calls, request)

    return Operator(lambda events: per_choice(events, make), "parse_reasoning")
