"""Regroups content into sentences, as speech synthesis and moderation want it."""

import re
from collections.abc import AsyncIterator

from pydantic import PositiveInt

from streamkit.core.events import CallStart, Event, FinishReason, Reasoning, Text
from streamkit.core.machine import per_choice
from streamkit.core.operator import configurable

_CLOSERS = "\"'”’»)]*_」』）"
_SPACED_STOPS = ".!?…।؟"
_FULL_WIDTH_STOPS = "。！？"
_TRAILERS = _CLOSERS + _SPACED_STOPS + _FULL_WIDTH_STOPS
_GAP = re.compile(f"[\n{_SPACED_STOPS}{_FULL_WIDTH_STOPS}][{re.escape(_TRAILERS)}]*(\\s*)")
_NOT_AN_END = re.compile(r"(?:\b(?:Mr|Mrs|Ms|Dr|Prof|St|vs|[A-HJ-Z]|\w\.\w)|^\s*\d+)\Z")


@configurable
def sentences(events: AsyncIterator[Event], max_length: PositiveInt = 1000) -> AsyncIterator[Event]:
    """Make each `Text` one sentence or line, with the space after it. Joined, the text is unchanged.

    A longer sentence is cut at its last space within `max_length` characters.
    """
    return per_choice(events, lambda request: _Regrouper(max_length))


class Sentences:
    """Cuts one text into the same sentences, however it arrives."""

    def __init__(self, max_length: int) -> None:
        self._max_length = max(max_length, 1)
        self._held = ""
        self._searched = 0

    def feed(self, text: str) -> list[str]:
        text, start, found = self._held + text, 0, []
        while end := self._first_end(window := text[start : start + self._max_length + 1]):
            found.append(window[:end])
            start, self._searched = start + end, 0
        self._held = text[start:]
        return found

    def flush(self) -> list[str]:
        held, self._held, self._searched = self._held, "", 0
        return [held] if held else []

    def _first_end(self, text: str) -> int:
        """Where the first sentence ends, or 0 if that cannot be told yet."""
        searched, self._searched = self._searched, len(text)
        for gap in _GAP.finditer(text, searched):
            if gap.end() == len(text):
                self._searched = gap.start()
            elif _ends_sentence(text, gap):
                return gap.end()
        if len(text) > self._max_length:
            return text.rfind(" ", 0, self._max_length) + 1 or self._max_length
        return 0


def _ends_sentence(text: str, gap: re.Match[str]) -> bool:
    start, mark = gap.start(), gap[0][0]
    if mark == "\n":
        return bool(text[:start].strip())
    if "\n" in gap[0] or mark in _FULL_WIDTH_STOPS:
        return True
    if not gap[1] or text[gap.end()].islower():
        return False
    return mark != "." or not _NOT_AN_END.search(text, max(0, start - 8), start)


class _Regrouper:
    def __init__(self, max_length: int) -> None:
        self._sentences = Sentences(max_length)

    def feed(self, event: Event) -> list[Event]:
        if isinstance(event, Text):
            return [Text(sentence) for sentence in self._sentences.feed(event.text)]
        return [*self.flush(None), event] if isinstance(event, CallStart | Reasoning) else [event]

    def flush(self, reason: FinishReason | None) -> list[Event]:
        return [Text(sentence) for sentence in self._sentences.flush()]
