"""Watches reasoning for calls that end a block which the model forgot to close."""

from streamkit.core.answer import Answer
from streamkit.core.dialect import CallDialect
from streamkit.core.events import CallEnd, CallStart, Event, Finish, Reasoning, Text
from streamkit.core.machine import Deferred
from streamkit.core.request import Request
from streamkit.dialects.machines.calls import CallParser
from streamkit.dialects.machines.gate import fault_of
from streamkit.dialects.machines.scanner import HOLD_LIMIT, Scanner


class Drafts(CallParser):
    """Holds what may be calls. They were drafts if prose or the block's closer follows them."""

    def __init__(self, dialect: CallDialect, request: Request, owner: Scanner) -> None:
        super().__init__(dialect, request)
        self._owner = owner
        self._held: list[str] = []
        self._received = 0
        self._released = 0
        self._prose_end = 0
        self._calls: list[Event] = []

    def say(self, text: str) -> None:
        self._prose_end = self._received - (len(self.text) - self.at)
        self._calls.clear()
        self.out.clear()

    def add(self, text: str) -> None:
        self._held.append(text)
        self._received += len(text)
        if self._received > HOLD_LIMIT:
            self._release(self._received)
        else:
            events = self.feed(Text(text))
            self._calls += events
            self._release(self._prose_end)

    def finish(self, *, natural_stop: bool) -> None:
        if natural_stop and self._received <= HOLD_LIMIT:
            events = self.flush("stop")
            self._calls += events
            self._release(self._prose_end)
            if self._calls:
                self._owner.out.append(Deferred(self._verdict))
                return
        self._release(self._received)

    def _release(self, end: int) -> None:
        if end > self._released:
            held, length = "".join(self._held), end - self._released
            self._owner.think(held[:length])
            self._held, self._released = [held[length:]], end

    def _verdict(self) -> list[Event]:
        """The held calls if all are complete and valid, or else their text as reasoning."""
        tools = {tool.name: tool for tool in self._request.callable_tools}
        starts = [event for event in self._calls if isinstance(event, CallStart)]
        complete = bool(starts) and len(starts) == sum(isinstance(event, CallEnd) for event in self._calls)
        if complete and self._calls[0] is starts[0]:
            calls = Answer.of([*self._calls, Finish()]).choices[0].calls
            if all(call.name in tools and not fault_of(tools[call.name], call.arguments) for call in calls):
                return [event.replace(index=event.index - starts[0].index) for event in self._calls]  # type: ignore[attr-defined]
        return [Reasoning(text)] if (text := "".join(self._held)) else []
