"""Copies JSON as it is written, to find where it ends. Nothing is checked or repaired."""

import re
from collections.abc import Iterable

from streamkit.dialects.machines.phrases import Phrases, any_of
from streamkit.dialects.machines.scanner import Reading, Scanner, Sink


class JsonReader:
    def __init__(self, closers: Iterable[str], openers: Iterable[str]) -> None:
        """Outside a string, any of these markers ends JSON that has gone bad."""
        closers, openers = list(closers), list(openers)
        self._closers: Phrases[str] = any_of(*closers)
        self._breaks: Phrases[str] = any_of(*closers, *openers)
        self._in_string = re.compile(rf'(?:[^"\\{_initials(closers)}]++|\\.)*+', re.DOTALL)
        self._between = re.compile(
            rf'(?:[^"{{}}\[\]{_initials(closers + openers)}]++|"(?:[^"\\]++|\\.)*+")*+', re.DOTALL
        )
        self._suspects = {marker[0] for marker in closers + openers}

    def container(self, scanner: Scanner, sink: Sink, *, keep_partial: bool = False) -> Reading[bool]:
        """Copy up to the bracket that closes the first. False if the text ended before that."""
        depth = 0
        while character := (yield from scanner.copy(self._between, sink)):
            if character == '"':
                if not (yield from self.string(scanner, sink)):
                    return not scanner.cut_short and scanner.at < len(scanner.text)
                continue
            if character in self._suspects:
                if (yield from scanner.look(self._breaks)):
                    return True
                if scanner.ran_out and character != "[" and not keep_partial:
                    scanner.at = len(scanner.text)
                    return False
            sink(scanner.take(1))
            if character in "{[":
                depth += 1
            elif character in "}]" and (depth := depth - 1) <= 0:
                return True
        return False

    def string(self, scanner: Scanner, sink: Sink) -> Reading[bool]:
        """Copy a string with its quotes. False if it never closed."""
        sink(scanner.take(1))
        while character := (yield from scanner.copy(self._in_string, sink)):
            if character == '"':
                sink(scanner.take(1))
                return True
            if character == "\\":
                yield from scanner.peek(2)
                sink(scanner.take(2))
            elif (yield from self._only_closers_left(scanner)):
                return False
            else:
                sink(scanner.take(1))
        return False

    def _only_closers_left(self, scanner: Scanner) -> Reading[bool]:
        """A marker in a string is data, unless the model forgot the quote and ended its turn."""
        offset = 0
        for _ in range(4):
            if not (found := (yield from scanner.look(self._closers, offset))):
                break
            offset = found.length
        return offset > 0 and scanner.ran_out


def _initials(markers: Iterable[str]) -> str:
    return re.escape("".join(sorted({marker[0] for marker in markers})))
