"""Turns an upstream's streamed reply into events. Each protocol says what its chunks mean."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import msgspec

from streamkit.core.errors import BackendError, StreamkitError
from streamkit.core.events import (
    NATURAL_ENDS,
    CallArguments,
    Event,
    Finish,
    Logprobs,
    Reasoning,
    Text,
    TokenLogprob,
    Usage,
)
from streamkit.core.request import Request
from streamkit.protocols.calling.calls import CallAssembler
from streamkit.protocols.calling.chunks import Choice, ChoiceLogprobs
from streamkit.protocols.calling.errors import upstream_error
from streamkit.protocols.surrogates import HalfJoiner


class ReplyReader(ABC):
    """Reads one choice. Deltas of one kind that arrive together leave as one event."""

    # Those that every token reads.
    __slots__ = ("__dict__", "_calls", "_deltas", "_events", "_kind", "_logprobs", "_pieces", "done")

    def __init__(self, request: Request) -> None:
        self.request = request
        self.done = False
        """Whether there is nothing more to read."""
        self.failure: StreamkitError | None = None
        """Kept rather than raised, so that the text before it leaves however the stream was cut."""
        self.finish: Finish | None = None
        self.usage: Usage | None = None
        self._deltas = 0
        self._kind: type[Text | Reasoning] = Text
        self._logprobs: list[TokenLogprob] | None = None
        self._calls: CallAssembler | None = None
        self._halves = HalfJoiner()

    @abstractmethod
    def read(self, data: bytes) -> None:
        """Take in the data of one event."""

    def feed(self, payloads: Iterable[bytes]) -> list[Event]:
        # Lists that were kept from the last read would have left the CPU's caches.
        self._events: list[Event] = []
        self._pieces: list[str] = []
        for data in payloads:
            try:
                try:
                    self.read(data)
                except msgspec.DecodeError:
                    self.read(self._halves.feed(data))
            except StreamkitError as error:
                self.failure, self.done = error, True
            except (ValueError, RecursionError) as error:
                self._read_other(data.strip(), error)
            if self.done:
                break
        self._end_run()
        events = self._events
        del self._events, self._pieces
        if self._logprobs:  # Ahead of their text, in which a stop string may end the stream.
            events.insert(0, Logprobs(tuple(self._logprobs)))
            self._logprobs = None
        return events

    def flush(self) -> list[Event]:
        """The end of the choice, which waits for the end of the stream in case more text follows."""
        if self.failure:
            raise self.failure
        if self.finish is None:
            raise BackendError("the upstream ended its stream without a finish reason", status=502)
        cut_off = self.finish.reason not in NATURAL_ENDS
        return [*(self._calls.flush(cut_off=cut_off) if self._calls else ()), self.finish, self.spent()]

    @property
    def has_output(self) -> bool:
        return bool(self._deltas or self._pieces)

    def spent(self) -> Usage:
        """The upstream's figures, or else one token for each delta."""
        return self.usage or Usage(completion_tokens=self._deltas)

    def add_text(self, text: str, kind: type[Text | Reasoning] = Text) -> None:
        if kind is not self._kind:
            self._end_run()
            self._kind = kind
        self._pieces.append(text)

    def add_call(self, index: int | None, call_id: str | None, name: str | None, arguments: Any) -> None:
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else msgspec.json.encode(arguments).decode()
        self._end_run()
        self._deltas += 1
        self._calls = self._calls or CallAssembler()
        for event in self._calls.feed(index, call_id or "", name or "", arguments):
            last = self._events[-1] if self._events else None
            if type(event) is CallArguments and type(last) is CallArguments:
                self._events[-1] = CallArguments(event.index, last.text + event.text)
            else:
                self._events.append(event)

    def add_logprobs(self, logprobs: ChoiceLogprobs) -> None:
        if self.request.logprobs is not None:
            self._logprobs = self._logprobs or []
            self._logprobs += logprobs.neutral(self.request.logprobs)

    def read_outcome(self, choice: Choice) -> None:
        """What a choice of Chat or Completions holds beside its text."""
        if choice.logprobs:
            self.add_logprobs(choice.logprobs)
        if choice.finish_reason or choice.error:
            finish = choice.finish()
            if self.finish is None or self.finish.reason in NATURAL_ENDS:
                self.finish = finish

    def _end_run(self) -> None:
        if pieces := self._pieces:
            if self._calls is not None:
                self._events += self._calls.settle()
            self._events.append(self._kind("".join(pieces)))
            self._deltas += len(pieces)
            pieces.clear()

    def _read_other(self, data: bytes, error: Exception) -> None:
        self.done = bool(data)
        if data and data != b"[DONE]":
            shown = data[:200].decode(errors="replace")
            self.failure = upstream_error({"message": f"cannot read the upstream's {shown!r}: {error}"})
