"""Rewrites Python's and Gemma's literals as JSON, token by token. Bad syntax stays bad."""

import json
import re
import sys
from collections.abc import Iterable
from json.encoder import encode_basestring as quoted

from streamkit.core.dialect import LiteralArguments
from streamkit.core.markers import Markers
from streamkit.dialects.machines.phrases import WORD_LIMIT, any_of
from streamkit.dialects.machines.scanner import Reading, Scanner, Sink
from streamkit.dialects.machines.values import WORDS

_QUOTES = ('"""', "'''", '"', "'")
_STRING_STOPS = {quote: Markers([quote, "\\"]) for quote in _QUOTES}
_BARE_KEY = re.compile(rf"""[^,:=()\[\]{{}}"'<]{{0,{WORD_LIMIT}}}""")
_BARE_VALUE = re.compile(rf"""[^,()\[\]{{}}"<]{{0,{WORD_LIMIT}}}""")
_CODE = re.compile(r"\\(?:x[0-9a-fA-F]{0,2}|u[0-9a-fA-F]{0,4}|U[0-9a-fA-F]{0,8}|[0-7]{1,3})?")
_CODE_LENGTHS = {"x": 4, "u": 6, "U": 10}
_ESCAPES = dict(zip("\\'\"abfnrtv", "\\'\"\a\b\f\n\r\t\v", strict=True)) | {"\n": ""}


class LiteralReader:
    def __init__(self, style: LiteralArguments, closers: Iterable[str]) -> None:
        self._assign = style.assign.strip()
        self._stops = {style.quote: Markers([style.quote]), **_STRING_STOPS}
        self._quotes = any_of(*self._stops)
        self._closers = any_of(*closers)

    def read(self, scanner: Scanner, sink: Sink) -> Reading[bool]:
        """Read up to the bracket that closes the call. False if the text ended before that."""
        sink("{")
        closing = ["}"]
        at_key, comma = True, ""
        while True:
            yield from scanner.skip_space()
            character = yield from scanner.peek()
            if not character:
                return False
            if character == ",":
                scanner.at += 1
                at_key, comma = closing[-1] == "}", ", "  # Written late, since a trailing one is allowed.
            elif character in ")]}":
                sink(closing.pop())
                if not closing:
                    return True
                scanner.at += 1
                at_key, comma = False, ""
            elif at_key and character in (":", "=", self._assign):
                scanner.at += 1
                sink(": ")
                at_key = False
            elif (yield from scanner.look(self._closers)):
                return True
            elif character in "([{":
                scanner.at += 1
                at_key = character == "{"
                closing.append("}" if at_key else "]")
                sink(comma + ("{" if at_key else "["))
                comma = ""
            else:
                if not (yield from self._scalar(scanner, sink, comma, at_key)):
                    return False
                comma = ""

    def _scalar(self, scanner: Scanner, sink: Sink, comma: str, at_key: bool) -> Reading[bool]:
        partial_closer = scanner.ran_out
        if quote := (yield from scanner.look(self._quotes)):
            scanner.at += quote.length
            sink(comma + '"')
            return (yield from self._string(scanner, sink, quote.meaning))
        if partial_closer or scanner.ran_out:
            scanner.at = len(scanner.text)
            return False
        word = yield from scanner.span(_BARE_KEY if at_key else _BARE_VALUE)
        word = scanner.take(len(word) or 1).rstrip()
        if scanner.ended and scanner.at == len(scanner.text):
            sink(comma + (quoted(word)[:-1] if at_key else WORDS.get(word, word)))
            return False
        sink(comma + (quoted(word) if at_key else _bare_value(word)))
        return True

    def _string(self, scanner: Scanner, sink: Sink, quote: str) -> Reading[bool]:
        def escaped(text: str) -> None:
            sink(quoted(text)[1:-1])

        while stop := (yield from scanner.copy_until(self._stops[quote], escaped, drop_partial=True)):
            if stop == quote:
                scanner.at += len(quote)
                sink('"')
                return True
            if text := (yield from _escape(scanner)):
                sink(text)
        return False


def _escape(scanner: Scanner) -> Reading[str]:
    """Consume one of Python's backslash escapes, and return it as JSON."""
    letter = (yield from scanner.peek(2))[1:]
    if letter in _ESCAPES or not letter:
        scanner.at += 1 + len(letter)
        return quoted(_ESCAPES.get(letter, ""))[1:-1]
    code = scanner.take(len((yield from scanner.span(_CODE))))
    if len(code) == _CODE_LENGTHS.get(letter) and int(code[2:], 16) <= sys.maxunicode:
        return json.dumps(chr(int(code[2:], 16)))[1:-1]
    return json.dumps(chr(int(code[1:], 8)) if code[1:].isdigit() else code)[1:-1]


def _bare_value(word: str) -> str:
    if word in WORDS:
        return WORDS[word]
    for number in (int, float):
        try:
            return json.dumps(number(word), allow_nan=False)
        except ValueError:
            continue
    return quoted(word)
