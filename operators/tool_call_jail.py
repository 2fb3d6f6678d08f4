"""Keeps the text of tool calls out of the content, and streams it as calls."""

from streamkit.core.events import Event
from streamkit.core.machine import Machine, per_choice
from streamkit.core.operator import Operator
from streamkit.core.request import Request
from streamkit.dialects.parser import call_machine
from streamkit.dialects.table import CallSpec, call_dialect


def tool_call_jail(dialect: CallSpec | None = None, hold: bool = False) -> Operator[Event, Event]:
    """Turn the calls in `Text` into `CallStart`, `CallArguments` and `CallEnd`.

    By default the dialect is the request's, and only a request with tools is parsed. With no
    dialect, a forced call is read from bare JSON. `hold` releases each call whole, after checking it
    against its schema; an invalid one fails the request.
    """
    given = call_dialect(dialect)

    def make(request: Request) -> Machine | None:
        if dialect is None:
            found = request.dialect.calls if request.callable_tools else None
        else:
            found = None if request.tool_choice.mode == "none" else given
        return call_machine(found, request, hold=hold)

    return Operator(lambda events: per_choice(events, make), "tool_call_jail")
