"""Finds matches in the values of a JSON text that arrives in pieces."""

import json
import re
from collections import deque

from streamkit.core.matches import Matcher, Piece, Scanner

_HEX = "[0-9a-fA-F]"
_IN_STRING = re.compile(
    rf"""(?P<plain>[^"\\]+) | (?P<quote>")
    | (?P<escape>\\u[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}})
    | (?P<unfinished>(?:\\u[dD][89abAB]{_HEX}{{2}})?(?:\\(?:u{_HEX}{{0,3}})?)?\Z)
    | (?P<short_escape>\\u{_HEX}{{4}}|\\["\\/bfnrt]) | (?P<stray>\\)""",
    re.VERBOSE,
)
_BETWEEN_STRINGS = re.compile(r'(?P<quote>")|(?P<punctuation>[{}\[\],:])|(?P<plain>[^"{}\[\],:]+)')
_IN_NO_SCALAR = re.compile(r"[^\s\d.+\-Eaeflnrstu]")


class JsonScanner:
    """Scans each string of a JSON text as it reads once unescaped. What does not match stays as written.

    A number that matches becomes a string, so that the JSON stays valid. Prose between the strings is
    scanned as prose, punctuation and all.
    """

    def __init__(self, matcher: Matcher) -> None:
        self._scanner = Scanner(matcher)
        self._in_string = self._in_prose = False
        self._unfinished = ""
        self._spellings: deque[tuple[int, str]] = deque()
        """For what the scanner holds: a length once unescaped, and how that much was written."""
        self._bare: list[Piece] = []

    def feed(self, text: str) -> list[Piece]:
        text, self._unfinished = self._unfinished + text, ""
        pieces: list[Piece] = []
        position = 0
        while position < len(text):
            token = (_IN_STRING if self._in_string else _BETWEEN_STRINGS).match(text, position)
            assert token is not None  # Every character starts some token.
            written, position = token[0], token.end()
            match token.lastgroup:
                case "unfinished":
                    self._unfinished = written
                case "quote" | "punctuation" if written == '"' or not self._in_prose:
                    pieces += [*self.flush(), (written, None)]
                    self._in_string ^= written == '"'
                    self._in_prose = False
                case "escape" | "short_escape":
                    pieces += self._scan(json.loads(f'"{written}"'), written)
                case _:
                    if not (self._in_string or self._in_prose) and _IN_NO_SCALAR.search(written):
                        pieces += self._bare
                        self._in_prose, self._bare = True, []
                    pieces += self._scan(written, written)
        return _joined(pieces)

    def flush(self) -> list[Piece]:
        pieces = self._as_written(self._scanner.flush()) + self._quoted_if_matched()
        return [*pieces, (self._unfinished, None)]

    def _scan(self, text: str, written: str) -> list[Piece]:
        self._spellings.append((len(text), written))
        return self._as_written(self._scanner.feed(text))

    def _as_written(self, pieces: list[Piece]) -> list[Piece]:
        pieces = [(self._take(len(text)), replacement) for text, replacement in pieces]
        if self._in_prose:
            return pieces
        if not self._in_string:
            self._bare += pieces
            return []
        return [(text, new and json.dumps(new, ensure_ascii=False)[1:-1]) for text, new in pieces]

    def _take(self, length: int) -> str:
        parts = []
        while length:
            size, written = self._spellings.popleft()
            if size > length:
                self._spellings.appendleft((size - length, written[length:]))
                size, written = length, written[:length]
            parts.append(written)
            length -= size
        return "".join(parts)

    def _quoted_if_matched(self) -> list[Piece]:
        if not self._bare:
            return []
        bare, self._bare = self._bare, []
        written = "".join(text for text, _ in bare)
        if not written.strip() or all(new is None for _, new in bare):
            return [(written, None)]
        replaced = "".join(text if new is None else new for text, new in bare)
        return [(written, json.dumps(replaced.strip(), ensure_ascii=False))]


def _joined(pieces: list[Piece]) -> list[Piece]:
    joined: list[Piece] = []
    for text, replacement in pieces:
        if replacement is None and joined and joined[-1][1] is None:
            text = joined.pop()[0] + text
        joined.append((text, replacement))
    return joined
