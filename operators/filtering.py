"""Passes all that a choice says through scanners: what `redact` and `guard` share."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

from streamkit.core.constraint import Json
from streamkit.core.events import (
    CallArguments,
    CallEnd,
    CallStart,
    Event,
    FinishReason,
    Logprobs,
    Reasoning,
    Text,
    TokenLogprob,
)
from streamkit.core.json_matches import JsonScanner
from streamkit.core.matches import Matcher, Piece, Scanner
from streamkit.core.request import Request


class Lane(Protocol):
    """Scans one text: content, reasoning, or the arguments of a call."""

    def feed(self, text: str, /) -> list[Piece]: ...

    def flush(self) -> list[Piece]: ...


class Blocked(Event, frozen=True):
    """Marks where a halting `Filter` met a match. What follows it must be dropped."""


class Filter:
    """The machine for one choice. `new_lane` makes the scanner for a kind of delta.

    Logprobs spell the text out, so they wait for the finish, and leave only if nothing matched.
    """

    def __init__(self, new_lane: Callable[[type[Event]], Lane], matcher: Matcher | None, halts: bool) -> None:
        self._new_lane, self._matcher, self._halts = new_lane, matcher, halts
        self._kind: type[Text | Reasoning] = Text
        self._prose = new_lane(Text)
        self._calls: dict[int, Lane] = {}
        self._logprobs: list[Logprobs] = []
        self._matched = False

    @classmethod
    def of(cls, matcher: Matcher, request: Request, *, halts: bool) -> "Filter":
        in_json = (CallArguments, Text) if isinstance(request.output, Json) else (CallArguments,)
        return cls(lambda kind: JsonScanner(matcher) if kind in in_json else Scanner(matcher), matcher, halts)

    def feed(self, event: Event) -> list[Event]:
        match event:
            case Text(text) | Reasoning(text):
                ended = self._end_prose(type(event)) if text and type(event) is not self._kind else []
                return ended + self._emit(self._kind, self._prose.feed(text))
            case CallArguments(index, text):
                lane = self._calls.get(index) or self._calls.setdefault(index, self._new_lane(CallArguments))
                return self._emit(partial(CallArguments, index), lane.feed(text))
            case CallStart():
                return [*self._end_prose(), event]
            case CallEnd(index):
                return [*self._end_call(index), event]
            case Logprobs(tokens):
                self._logprobs.append(Logprobs(tuple(map(self._without_matching_alternatives, tokens))))
                return []
        return [event]

    def flush(self, reason: FinishReason | None) -> list[Event]:
        output = [event for index in list(self._calls) for event in self._end_call(index)] + self._end_prose()
        # The tokens may cover text that an earlier stage dropped.
        spelt = b"".join(token.token for event in self._logprobs for token in event.tokens)
        return output if self._matched or self._matches(spelt) else [*output, *self._logprobs]

    def _end_prose(self, next_kind: type[Text | Reasoning] = Text) -> list[Event]:
        output = self._emit(self._kind, self._prose.flush())
        self._kind, self._prose = next_kind, self._new_lane(next_kind)
        return output

    def _end_call(self, index: int) -> list[Event]:
        lane = self._calls.pop(index, None)
        return self._emit(partial(CallArguments, index), lane.flush() if lane else [])

    def _emit(self, make: Callable[[str], Event], pieces: list[Piece]) -> list[Event]:
        if self._matcher is None:
            return [make(text) for text, _ in pieces if text]
        said, halt = "", list[Event]()
        for text, replacement in pieces:
            self._matched |= replacement is not None
            if replacement is not None and self._halts:
                halt = [Blocked()]
                break
            said += text if replacement is None else replacement
        return [make(said), *halt] if said else halt

    def _matches(self, spelt: bytes) -> bool:
        return self._matcher is not None and self._matcher.finds(spelt.decode(errors="replace"))

    def _without_matching_alternatives(self, token: TokenLogprob) -> TokenLogprob:
        return token.replace(
            alternatives=tuple(other for other in token.alternatives if not self._matches(other.token))
        )
