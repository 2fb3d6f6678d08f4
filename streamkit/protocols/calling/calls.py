"""Puts an upstream's tool-call fragments in order, whatever it leaves out or repeats."""

from dataclasses import dataclass, field

import msgspec

from streamkit.core.errors import BackendError
from streamkit.core.events import CallArguments, CallEnd, CallStart, Event
from streamkit.core.request import new_id


@dataclass
class _Call:
    id: str
    name: str
    arguments: list[str] = field(default_factory=list)
    sent: int | None = None
    """How many pieces of the arguments have left; None before the start has."""
    whole: bool = False
    _checked: int = 0

    def is_whole(self) -> bool:
        unseen, self._checked = self.arguments[self._checked :], len(self.arguments)
        if not self.whole and "".join(unseen).rstrip().endswith("}"):
            try:
                msgspec.json.decode("".join(self.arguments), type=msgspec.Raw)
            except (msgspec.DecodeError, RecursionError):
                return False
            self.whole = True
        return self.whole


class CallAssembler:
    """Calls leave one after another, numbered from 0. One that overlaps an earlier call waits its turn."""

    def __init__(self) -> None:
        self.calls: list[_Call] = []
        self._by_index: dict[int | None, _Call] = {}
        self._by_id: dict[str, _Call] = {}
        self._ended = 0
        self._repeated_names: dict[int | None, str] = {}

    def feed(self, index: int | None, call_id: str, name: str, arguments: str) -> list[Event]:
        events: list[Event] = []
        repeated = self._repeated_names.pop(index, "")
        name = name or repeated
        call = self._continued(index, call_id, name, arguments)
        if call is None:
            events += self.settle()
            call = _Call(call_id if call_id and call_id not in self._by_id else new_id("call_"), name)
            self.calls.append(call)
            self._by_id[call.id] = call
        self._by_index[index] = self._by_index[None] = call
        call.name = call.name or name
        if not call.whole:
            if arguments:
                call.arguments.append(arguments)
        elif arguments.strip():
            raise BackendError(
                f"the upstream added arguments to its finished call of {call.name}", status=502
            )
        return events + self._release()

    def settle(self) -> list[Event]:
        """Something else is about to begin, so end the latest call if it is whole."""
        if self._ended == len(self.calls) - 1 and self.calls[-1].name and self.calls[-1].is_whole():
            return self._end()
        return []

    def flush(self, *, cut_off: bool) -> list[Event]:
        events: list[Event] = []
        for call in self.calls[self._ended :]:
            if not call.name and not cut_off:
                raise BackendError("the upstream sent a tool call without a name", status=502)
            if not call.name:
                break
            if not cut_off and not any(map(str.strip, call.arguments)):
                call.arguments.append("{}")
            events += self._release()
            ending = self._end()
            if not cut_off or call.is_whole():
                events += ending
        return events

    def _continued(self, index: int | None, call_id: str, name: str, arguments: str) -> _Call | None:
        """The call that a fragment belongs to, or None if it starts one."""
        call = self._by_index.get(index)
        if not name:
            if call is None and not call_id:
                return self._by_index.get(None) if arguments and not arguments.startswith("{") else None
            return self._by_id.get(call_id, call)
        if index is None:
            call = self._by_id.get(call_id, call)
        if call is None or not call.name:
            return call
        if name != call.name or call_id not in ("", call.id):
            return None
        # A repeated name: only a second object shows that it is a second call.
        if (not arguments or arguments.startswith("{")) and call.is_whole():
            if arguments:
                return None
            self._repeated_names[index] = name
        return call

    def _release(self) -> list[Event]:
        if self._ended == len(self.calls) or not (call := self.calls[self._ended]).name:
            return []
        events: list[Event] = [CallStart(self._ended, call.id, call.name)] if call.sent is None else []
        if text := "".join(call.arguments[call.sent :]):
            events.append(CallArguments(self._ended, text))
        call.sent = len(call.arguments)
        return events

    def _end(self) -> list[Event]:
        self._ended += 1
        return [CallEnd(self._ended - 1)]
