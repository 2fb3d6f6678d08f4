"""Parses a model's raw text with no event loop and no server."""

from collections.abc import Iterable

from streamkit.core.answer import Answer, Choice
from streamkit.core.dialect import CallDialect, Dialect, ReasoningDialect
from streamkit.core.events import CallStart, Event, Finish, FinishReason, Text
from streamkit.core.machine import Deferred, Machine
from streamkit.core.request import Request, Tool
from streamkit.dialects import table
from streamkit.dialects.machines.calls import IMMEDIATE, CallParser, NamedCallParser
from streamkit.dialects.machines.channels import ChannelParser
from streamkit.dialects.machines.gate import CallGate
from streamkit.dialects.machines.reasoning import ReasoningParser


class Parser:
    """Turns one answer into events: `feed` it each piece of text, then `flush` it."""

    def __init__(
        self,
        dialect: Dialect | table.CallSpec | None = None,
        reasoning: table.ReasoningSpec | None = None,
        *,
        tools: Iterable[Tool] = (),
        reasoning_open: bool | None = None,
    ) -> None:
        """`dialect` is that of the calls, or a whole `Dialect`.

        `tools` give values their types; without them any name is a tool's. `reasoning_open` says
        whether the prompt left a block open, and by default follows the reasoning dialect.
        """
        if isinstance(dialect, Dialect):
            dialect = dialect.replace(reasoning=table.reasoning_dialect(reasoning) or dialect.reasoning)
        else:
            dialect = table.dialect(dialect, reasoning)
        if reasoning_open is None:
            reasoning_open = bool(dialect.reasoning and dialect.reasoning.starts_open)
        request = Request(tools=tuple(tools), reasoning_open=reasoning_open)
        self._reasoning = reasoning_machine(dialect.reasoning, dialect.calls, request)
        self._calls = call_machine(dialect.calls, request)

    def feed(self, text: str) -> list[Event]:
        """The events that this piece completes."""
        return self._through_jail(self._reasoning.feed(Text(text)) if self._reasoning else [Text(text)])

    def flush(self, reason: FinishReason = "stop") -> list[Event]:
        """Whatever was held back. `reason` is why the model stopped."""
        held = self._reasoning.flush(reason) if self._reasoning else []
        done = (event for each in held for event in (each.work() if isinstance(each, Deferred) else [each]))
        events = self._through_jail(done)
        return [*events, *self._calls.flush(reason)] if self._calls else events

    def _through_jail(self, events: Iterable[Event]) -> list[Event]:
        return [out for event in events for out in self._calls.feed(event)] if self._calls else list(events)


def parse(
    text: str,
    dialect: Dialect | table.CallSpec | None = None,
    reasoning: table.ReasoningSpec | None = None,
    *,
    tools: Iterable[Tool] = (),
    reasoning_open: bool | None = None,
    finish: FinishReason = "stop",
) -> Choice:
    """Parse a whole answer, with the options of `Parser`."""
    parser = Parser(dialect, reasoning, tools=tools, reasoning_open=reasoning_open)
    return choice_of([*parser.feed(text), *parser.flush(finish)], finish)


def choice_of(events: list[Event], finish: FinishReason = "stop") -> Choice:
    """Fold the events of a `Parser`."""
    called = finish == "stop" and any(isinstance(event, CallStart) for event in events)
    return Answer.of([*events, Finish("tool_calls" if called else finish)]).choices[0]


def reasoning_machine(
    dialect: ReasoningDialect | None, calls: CallDialect | None, request: Request
) -> Machine | None:
    if dialect is None:
        return None
    return (ChannelParser if dialect.has_channels else ReasoningParser)(dialect, calls, request)


def call_machine(dialect: CallDialect | None, request: Request, *, hold: bool = False) -> Machine | None:
    """With no dialect, a forced call is read in immediate mode."""
    parser: Machine | None = None
    if dialect:
        parser = CallParser(dialect, request)
    elif request.tool_choice.mode == "named":
        parser = NamedCallParser(request)
    elif request.tool_choice.forced:
        parser = CallParser(IMMEDIATE, request)
    return CallGate(parser, request, hold=hold) if hold or not request.parallel_tool_calls else parser
