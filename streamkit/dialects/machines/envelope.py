"""Reads a call that is one JSON object, with its keys in any order."""

import json
import re
from json.encoder import encode_basestring as quoted
from typing import TYPE_CHECKING

from streamkit.dialects.machines.layout import Envelope
from streamkit.dialects.machines.phrases import WORD_LIMIT, any_of
from streamkit.dialects.machines.scanner import HOLD_LIMIT, Reading

if TYPE_CHECKING:
    from streamkit.dialects.machines.calls import CallScanner

_MEMBER = any_of('"{key}" :', ', "{key}" :')
_END = any_of("}", ", }", "} }")
_SCALAR = re.compile(rf"[\w.+-]{{0,{WORD_LIMIT}}}")


class EnvelopeReader:
    """Holds the object's text until it proves to be a call; if it does not, that text is content."""

    def __init__(self, scanner: "CallScanner", envelope: Envelope, *, marked: bool) -> None:
        self._scanner = scanner
        self._envelope = envelope
        self._json = scanner.layout.json
        self._marked = marked
        self._held: list[str] = []
        self._room = HOLD_LIMIT
        self._name = ""
        self._started = False
        self._argued = False
        self._waiting: tuple[str, bool] | None = None
        """Arguments that were read whole, and whether they were complete."""
        self._strays: list[str] = []
        """Members beside the name, which are the arguments if it has no others."""

    def read(self, head: str) -> Reading[bool]:
        """Read from just inside the opening brace. False if it was not a call."""
        self._hold(head)
        while self._room >= 0 and (yield from self._member()):
            if self._name and (self._marked or self._waiting):
                self._start()
            if self._started and self._waiting:
                self._scanner.argue(_unwrapped(self._waiting[0]))
                self._end(self._waiting[1])
        if self._started:
            yield from self._finish()
        else:
            self._release()
        return self._started

    def _member(self) -> Reading[bool]:
        """Read one key and its value. False if there is none, or if it shows that this is no call."""
        scanner, envelope = self._scanner, self._envelope
        member = yield from scanner.look(_MEMBER)
        if not member:
            return False
        key = member.holes["key"]
        expected = key in envelope.arguments_keys or key in envelope.other_keys
        if not (expected or self._marked or self._started):
            return False
        self._hold(scanner.take(member.length))
        self._hold((yield from scanner.skip_space()))
        if key == envelope.name_key and not self._name:
            self._name = yield from self._read_name()
            return bool(self._name)
        if key in envelope.arguments_keys and not self._argued:
            return (yield from self._read_arguments())
        value, _ = yield from self._held_value()
        if value and not expected:
            self._strays.append(f"{quoted(key)}: {value}")
        return True

    def _read_name(self) -> Reading[str]:
        if (yield from self._scanner.peek()) != '"':
            return ""
        room, self._room = self._room, min(self._room, WORD_LIMIT)
        text, _ = yield from self._held_value()
        try:
            name: str = json.loads(text)
        except ValueError:
            return ""
        self._room = room
        return name if name.isprintable() and (self._marked or self._scanner.knows(name)) else ""

    def _read_arguments(self) -> Reading[bool]:
        scanner = self._scanner
        first = yield from scanner.peek()
        wrapped = first == '"' or (first == "n" and (yield from scanner.peek(4)) == "null")
        if self._name and not wrapped and (self._started or first == "{"):
            self._start()
            if first and not (yield from scanner.at_call_end()):
                self._end((yield from self._json.container(scanner, scanner.argue)))
        elif wrapped or first == "{":
            value, complete = yield from self._held_value()
            self._waiting = (value, complete) if value else None
        else:
            return False
        return True

    def _finish(self) -> Reading[None]:
        scanner = self._scanner
        cut_off = scanner.ran_out
        closed = yield from scanner.accept(_END)
        if cut_off and not closed:
            scanner.at = len(scanner.text)
        elif self._argued:
            return
        elif closed or (yield from scanner.at_call_end()):
            scanner.argue("{" + ", ".join(self._strays) + "}")
            self._end(True)
        else:  # Bad JSON goes on as written.
            self._end((yield from self._json.container(scanner, scanner.argue)))

    def _held_value(self) -> Reading[tuple[str, bool]]:
        """The next value's text, or "" if it was too long to hold, and whether it was complete."""
        scanner, start = self._scanner, len(self._held)
        first = yield from scanner.peek()
        if first == '"':
            complete = yield from self._json.string(scanner, self._hold)
        elif first in ("{", "["):
            complete = yield from self._json.container(scanner, self._hold, keep_partial=not self._started)
        else:
            self._hold(scanner.take(len((yield from scanner.span(_SCALAR)))))
            complete = True
        return "".join(self._held[start:]), complete

    def _hold(self, text: str) -> None:
        self._held.append(text)
        self._room -= len(text)
        if self._room < 0:
            self._release()

    def _release(self) -> None:
        if text := "".join(self._held):
            self._scanner.say(text)
        self._held.clear()

    def _start(self) -> None:
        if not self._started:
            self._started = True
            self._held.clear()
            self._scanner.start_call(self._name)

    def _end(self, complete: bool) -> None:
        self._argued, self._waiting = True, None
        self._scanner.end_call(complete)


def _unwrapped(text: str) -> str:
    """Some models write null for no arguments, or put their JSON inside a string."""
    if text.startswith("{"):
        return text
    try:
        inner: str = json.loads(text) or "{}"
    except ValueError:
        return text
    return inner.encode(errors="backslashreplace").decode()
