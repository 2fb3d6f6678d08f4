"""Finds fixed strings in text that arrives in pieces."""

import re
from collections.abc import Iterable
from functools import cached_property

_HEAD = 32
"""Only so much of a marker goes into a regex, which takes a microsecond a character to compile."""


class Markers:
    """A set of strings. The earliest match wins, then the longest, however the text was cut."""

    def __init__(self, markers: Iterable[str]) -> None:
        self._markers = sorted(set(filter(None, markers)), key=len, reverse=True)
        self._longest = len(self._markers[0]) if self._markers else 0
        self._heads = _any_of({marker[:_HEAD] for marker in self._markers})
        self.first_character = _any_of({marker[0] for marker in self._markers})
        """Text in which this finds nothing can be passed on without a `find`."""

    @cached_property
    def harmless(self) -> re.Pattern[str]:
        """Like `first_character`, but it fully matches such text, and also looks at the second."""
        if not self._markers:
            return re.compile(".*", re.DOTALL)
        firsts = re.escape("".join({marker[0] for marker in self._markers}))
        starts = _any_of({marker[:2] for marker in self._markers}).pattern
        return re.compile(rf"(?:[^{firsts}]++|(?!{starts}|.\Z).)*+", re.DOTALL)

    def find(self, text: str, start: int = 0, *, final: bool = False) -> tuple[int, str | None]:
        """Where the first marker begins, and which it is.

        With None for the marker, the text from that position on may yet become one: hold it and
        search it again with the next piece. `final` says that no more text will come.
        """
        end, found = self._first_whole(text, start)
        if not final:
            at = max(start, len(text) - self._longest + 1)
            while candidate := self.first_character.search(text, at, end + 1):
                at = candidate.end()
                rest = text[at - 1 :]
                for marker in self._markers:
                    if marker.startswith(rest) and marker != rest:
                        return at - 1, None
        return end, found

    def _first_whole(self, text: str, at: int) -> tuple[int, str | None]:
        while head := self._heads.search(text, at):
            at = head.start()
            for marker in self._markers:
                if text.startswith(marker, at):
                    return at, marker
            at += 1
        return len(text), None


def _any_of(options: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, options)) or "(?!)")
