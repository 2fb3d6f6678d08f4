"""Applies a request's rules to calls, whoever parsed them."""

import json
from functools import partial

from streamkit.core.errors import BackendError
from streamkit.core.events import (
    CALL_EVENTS,
    CUT_SHORT,
    CallArguments,
    CallEnd,
    CallStart,
    Event,
    FinishReason,
)
from streamkit.core.machine import Deferred, Machine
from streamkit.core.request import Request, Tool
from streamkit.core.schemas import violation
from streamkit.dialects.machines.scanner import HOLD_LIMIT


def fault_of(tool: Tool | None, arguments: str) -> str | None:
    """Why these arguments will not do, if they will not."""
    try:
        value = json.loads(arguments, parse_constant=int)
    except (ValueError, RecursionError):
        return "the arguments are not valid JSON"
    if not isinstance(value, dict):
        return "the arguments are not a JSON object"
    return violation(tool.parameters, value) if tool and tool.parameters else None


class CallGate:
    """Lets only the first call by unless parallel calls are allowed; with `hold`, only whole and checked."""

    def __init__(self, parser: Machine | None, request: Request, *, hold: bool) -> None:
        self._parser = parser
        self._request = request
        self._hold = hold
        self._held: dict[int, tuple[CallStart, list[str]]] = {}
        self._size = 0

    def feed(self, event: Event, /) -> list[Event]:
        events = self._parser.feed(event) if self._parser else [event]
        return [admitted for each in events for admitted in self._admit(each)]

    def flush(self, reason: FinishReason | None, /) -> list[Event]:
        events = self._parser.flush(reason) if self._parser else []
        out = [admitted for each in events for admitted in self._admit(each)]
        for index in list(self._held):
            # A call cut off by a limit leaves as it is: the finish reason says what happened.
            out += self._release(index, whole=reason not in CUT_SHORT)
        return out

    def _admit(self, event: Event) -> list[Event]:
        if not isinstance(event, CALL_EVENTS):
            return [event]
        if event.index and not self._request.parallel_tool_calls:
            return []
        if not self._hold:
            return [event]
        if isinstance(event, CallEnd):
            return self._release(event.index, whole=True)
        if isinstance(event, CallStart):
            self._held[event.index] = event, []
            return []
        self._held[event.index][1].append(event.text)
        self._size += len(event.text)
        if self._size > HOLD_LIMIT:
            raise _invalid(self._held[event.index][0], f"it is longer than {HOLD_LIMIT} characters")
        return []

    def _release(self, index: int, *, whole: bool) -> list[Event]:
        start, pieces = self._held.pop(index)
        arguments = "".join(pieces)
        self._size -= len(arguments)
        if not whole:
            return [start, CallArguments(index, arguments)] if arguments else [start]
        tool = next((tool for tool in self._request.tools if tool.name == start.name), None)
        return [Deferred(partial(_checked, start, arguments or "{}", tool))]


def _checked(start: CallStart, arguments: str, tool: Tool | None) -> list[Event]:
    if fault := fault_of(tool, arguments):
        raise _invalid(start, fault)
    return [start, CallArguments(start.index, arguments), CallEnd(start.index)]


def _invalid(call: CallStart, fault: str) -> BackendError:
    return BackendError(
        f"the model's call to {call.name!r} is invalid: {fault}", status=502, code="invalid_tool_call"
    )
