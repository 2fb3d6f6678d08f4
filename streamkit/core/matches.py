"""Finds the matches of a regular expression in text that arrives in pieces."""

import re
from typing import Any

from streamkit.core.errors import BackendError, ConfigError

Piece = tuple[str, str | None]
"""Some of the text, and its replacement if it is a match."""

_LOOKBEHIND = 256
_STRIDE = 512
_ANCHOR_OR_ESCAPE = re.compile(r"\[\^?\]?(?:\\.|[^\]\\])*\]|\\.|\$", re.DOTALL)
# `regex` takes an anchor at the end of the text as settled. These spellings make it ask for more.
_OPEN_ANCHORS = {anchor: rf"(?:(?=\Z[\s\S])|{anchor})" for anchor in (r"\b", r"\B", r"\Z")}
_OPEN_ANCHORS["$"] = r"(?:(?=\n?\Z[\s\S])|$)"


class Matcher:
    """A pattern and its replacement, in the syntax of `re.sub`. Empty matches do not count."""

    def __init__(self, pattern: str, replacement: str, max_held: int) -> None:
        import regex  # The standard library cannot say whether more text could change a match.

        try:
            self.whole = regex.compile(pattern)
            # Every branch of this fails, so a partial match means that some branch ran out of text.
            open_ended = _ANCHOR_OR_ESCAPE.sub(lambda part: _OPEN_ANCHORS.get(part[0], part[0]), pattern)
            end_of_comment = "\n" if self.whole.flags & regex.VERBOSE else ""
            self.unsettled = regex.compile(rf"(?:{open_ended}{end_of_comment})[\s\S](?!)", self.whole.flags)
            # The empty branch gives a match, and so a way to try the replacement's group references.
            next(regex.finditer(f"|{pattern}", "", self.whole.flags)).expand(replacement)
        except (regex.error, IndexError) as error:
            raise ConfigError(f"bad pattern {pattern!r} or replacement: {error}") from None
        self.replacement = replacement
        self.max_held = max_held

    def finds(self, text: str) -> bool:
        return any(match[0] for match in self.whole.finditer(text))


class Scanner:
    """Splits one text as a search of the whole would, holding only what may yet match."""

    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher
        self._begin()

    def _begin(self) -> None:
        self._text = ""
        self._held_from = 0
        self._until_check = _STRIDE
        self._until_scan = 0

    def feed(self, text: str) -> list[Piece]:
        pieces: list[Piece] = []
        # The limit is checked at fixed offsets, so that it is met or not wherever the text was cut.
        while len(text) >= self._until_check:
            self._text += text[: self._until_check]
            text, self._until_check = text[self._until_check :], _STRIDE
            pieces += self._scan(final=False)
            if len(self._text) - self._held_from > self._matcher.max_held:
                raise BackendError(
                    f"a filter could not settle a match within {self._matcher.max_held} characters:"
                    " bound the repeats in its pattern, or raise max_held"
                )
        self._text += text
        self._until_check -= len(text)
        self._until_scan -= len(text)
        return pieces + self._scan(final=False) if self._until_scan <= 0 else pieces

    def flush(self) -> list[Piece]:
        """The rest of this text. The scanner is then ready for another."""
        pieces = self._scan(final=True) if self._text else []
        self._begin()
        return pieces

    def _scan(self, *, final: bool) -> list[Piece]:
        text, position = self._text, self._held_from
        pieces: list[Piece] = []
        settled = len(text) if final else self._settled(position)
        match: Any
        for match in self._matcher.whole.finditer(text, position) if settled > position else ():
            start, end = match.span()
            if start >= settled:
                break
            if end > start:
                if start > position:
                    pieces.append((text[position:start], None))
                pieces.append((match[0], match.expand(self._matcher.replacement)))
                position = end
                if end > settled:
                    settled = self._settled(end)
        if settled > position:
            pieces.append((text[position:settled], None))
        dropped = max(0, settled - _LOOKBEHIND)
        self._text, self._held_from = text[dropped:], settled - dropped
        self._until_scan = (len(text) - settled) // 32  # The longer the hold, the rarer its rescans.
        return pieces

    def _settled(self, position: int) -> int:
        """Up to where no further text can change what matches."""
        partial = self._matcher.unsettled.search(self._text, position, partial=True)
        return partial.start() if partial else len(self._text)
