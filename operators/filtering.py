"""Passes all that a choice says through scanners: what `redact` and `guard` share."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from typing import Protocol

from anyio.lowlevel import checkpoint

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
from streamkit.core.machine import per_choice
from streamkit.core.matches import Matcher, Piece, Scanner

_SLICE = 2048


class Lane(Protocol):
    """Scans one text: content, reasoning, or the arguments of a call."""

    def feed(self, text: str, /) -> list[Piece]: ...

    def flush(self) -> list[Piece]: ...


class Blocked(Event, frozen=True):
    """Marks where a halting `Filter` met a match. What follows it must be dropped."""


class Filter:
    """The machine for one choice.

    Logprobs spell the text out, so they wait for the finish, and leave only if nothing matched.
    """

    def __init__(
        self, prose: Callable[[], Lane], arguments: Callable[[], Lane], matcher: Matcher | None, halts: bool
    ) -> None:
        self._new_prose, self._new_arguments = prose, arguments
        self._matcher, self._halts = matcher, halts
        self._prose = prose()
        self._kind: type[Text | Reasoning] = Text
        self._calls: dict[int, Lane] = {}
        self._logprobs: list[TokenLogprob] = []
        self._matched = False

    @classmethod
    def of(cls, matcher: Matcher, *, halts: bool) -> "Filter":
        return cls(lambda: Scanner(matcher), lambda: JsonScanner(matcher), matcher, halts)

    def feed(self, event: Event) -> list[Event]:
        match event:
            case Text(text) | Reasoning(text):
                ended: list[Event] = []
                if text and type(event) is not self._kind:
                    ended, self._kind = self._end_prose(), type(event)
                return ended + self._emit(self._kind, self._prose.feed(text))
            case CallArguments(index, text):
                lane = self._calls.get(index) or self._calls.setdefault(index, self._new_arguments())
                return self._emit(lambda text: CallArguments(index, text), lane.feed(text))
            case CallStart():
                return [*self._end_prose(), event]
            case CallEnd(index):
                return [*self._end_call(index), event]
            case Logprobs(tokens):
                self._logprobs += tokens
                return []
        return [event]

    def flush(self, reason: FinishReason | None) -> list[Event]:
        output = [event for index in list(self._calls) for event in self._end_call(index)] + self._end_prose()
        return output + self._harmless_logprobs() if self._logprobs and not self._matched else output

    def _end_prose(self) -> list[Event]:
        lane, self._prose = self._prose, self._new_prose()
        return self._emit(self._kind, lane.flush())

    def _end_call(self, index: int) -> list[Event]:
        lane = self._calls.pop(index, None)
        return self._emit(lambda text: CallArguments(index, text), lane.flush() if lane else [])

    def _emit(self, make: Callable[[str], Event], pieces: list[Piece]) -> list[Event]:
        output: list[Event] = []
        for text, replacement in pieces:
            if replacement is not None:
                self._matched, text = True, replacement
                if self._halts:
                    return [*output, Blocked()]
            if text:
                output.append(make(text))
        return output

    def _harmless_logprobs(self) -> list[Event]:
        if (matcher := self._matcher) is None:
            return [Logprobs(tuple(self._logprobs))]

        def spells_a_match(*tokens: TokenLogprob) -> bool:
            return matcher.finds(b"".join(token.token for token in tokens).decode(errors="replace"))

        if spells_a_match(*self._logprobs):  # They may cover text that an earlier stage dropped.
            return []
        tokens = (
            token.replace(
                alternatives=tuple(other for other in token.alternatives if not spells_a_match(other))
            )
            for token in self._logprobs
        )
        return [Logprobs(tuple(tokens))]


async def filtered(events: AsyncIterator[Event], make: Callable[[], Filter]) -> AsyncGenerator[Event, None]:
    async with (
        aclosing(_in_slices(events)) as slices,
        aclosing(per_choice(slices, lambda _: make())) as output,
    ):  # type: ignore[type-var]
        async for event in output:
            yield event


async def _in_slices(events: AsyncIterator[Event]) -> AsyncGenerator[Event, None]:
    """Lets other requests run while a huge delta is scanned."""
    async for event in events:
        if isinstance(event, Text | Reasoning | CallArguments) and len(event.text) > _SLICE:
            for start in range(0, len(event.text), _SLICE):
                yield event.replace(text=event.text[start : start + _SLICE])
                await checkpoint()
        else:
            yield event
