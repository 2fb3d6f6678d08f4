"""Turns JSON output into Python objects while it is being written."""

from collections.abc import AsyncIterator
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from streamkit.core.errors import BackendError
from streamkit.core.events import CUT_SHORT, CallArguments, CallEnd, CallStart, Event, FinishReason, Text
from streamkit.core.lookup import explain
from streamkit.core.machine import per_choice
from streamkit.core.operator import configurable

_ALWAYS_PARSED = 2048


class Partial(Event, frozen=True):
    """The JSON so far, as plain data that is not validated. Its last value may be incomplete."""

    value: Any


class Parsed(Event, frozen=True):
    """The finished, validated object."""

    value: Any


@configurable
def extract(
    events: AsyncIterator[Event], schema: type[BaseModel], tool: str | None = None
) -> AsyncIterator[Event]:
    """Add `Partial` events, then a `Parsed` one, for the content or for each call of `tool`.

    Output that is missing, cut off or invalid is a `BackendError`.
    """
    return per_choice(events, lambda _: _FromContent(schema) if tool is None else _FromCalls(schema, tool))


class _Document:
    def __init__(self, schema: type[BaseModel]) -> None:
        self._schema = schema
        self._pieces: list[str] = []
        self._length = self._due = 0
        self._latest: Any = None

    def feed(self, text: str) -> list[Event]:
        self._pieces.append(text)
        self._length += len(text)
        if self._length < self._due:
            return []
        if self._length > _ALWAYS_PARSED:  # Each parse starts afresh, so spacing them keeps time linear.
            self._due = self._length + self._length // 16
        try:
            value = from_json("".join(self._pieces), allow_partial="trailing-strings")
        except ValueError:
            return []
        changed, self._latest = value != self._latest, value
        return [Partial(value)] if changed else []

    def finish(self, cut_by: FinishReason | None = None) -> Parsed:
        name = self._schema.__name__
        if cut_by is not None:
            raise _failure(f"the output ended ({cut_by}) before the {name} was complete")
        try:
            return Parsed(self._schema.model_validate_json("".join(self._pieces)))
        except ValidationError as error:
            raise _failure(f"the output is not a valid {name}: {explain(error)[1]}") from error


class _FromContent:
    def __init__(self, schema: type[BaseModel]) -> None:
        self._document = _Document(schema)
        self._called = False

    def feed(self, event: Event) -> list[Event]:
        if isinstance(event, Text):
            return [event, *self._document.feed(event.text)]
        self._called |= isinstance(event, CallStart)
        return [event]

    def flush(self, reason: FinishReason | None) -> list[Event]:
        if reason is None or self._called:  # A turn that calls a tool is not yet the answer.
            return []
        return [self._document.finish(reason if reason in CUT_SHORT else None)]


class _FromCalls:
    def __init__(self, schema: type[BaseModel], tool: str) -> None:
        self._schema, self._tool = schema, tool
        self._open: dict[int, _Document] = {}
        self._called = False

    def feed(self, event: Event) -> list[Event]:
        match event:
            case CallStart(index, _, self._tool):
                self._open[index], self._called = _Document(self._schema), True
            case CallArguments(index, text) if index in self._open:
                return [event, *self._open[index].feed(text)]
            case CallEnd(index) if index in self._open:
                return [event, self._open.pop(index).finish()]
        return [event]

    def flush(self, reason: FinishReason | None) -> list[Event]:
        if reason is not None and not self._called:
            raise _failure(f"the model did not call {self._tool!r}")
        return [document.finish(reason) for document in self._open.values()] if reason else []


def _failure(message: str) -> BackendError:
    return BackendError(message, status=502, code="invalid_output")
