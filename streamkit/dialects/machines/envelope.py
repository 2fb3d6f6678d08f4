"""Reads a call that is one JSON object, with its keys in any order."""

import json
import re
from json.encoder import encode_basestring as quoted
from typing import TYPE_CHECKING

from streamkit.dialects.machines.json_arguments import JsonReader
from streamkit.dialects.machines.layout import Envelope
from streamkit.dialects.machines.phrases import WORD_LIMIT, any_of
from streamkit.dialects.machines.scanner import HOLD_LIMIT, Reading, Sink

if TYPE_CHECKING:
    from streamkit.dialects.machines.calls import CallScanner

_MEMBER = any_of('"{key}" :', ', "{key}" :')
_END = any_of("}", ", }", "} }")
_SCALAR = re.compile(rf"[\w.+-]{{0,{WORD_LIMIT}}}")


class EnvelopeReader:
    """Holds the object's text until it proves to be a call; if it does not, that text is content."""

    def __init__(self, scanner: "CallScanner", envelope: Envelope, json: JsonReader, marked: bool) -> None:
        self._scanner = scanner
        self._envelope = envelope
        self._json = json
        self._marked = marked
        self._held: list[str] = []
        self._room = HOLD_LIMIT
        self._started = False
        self._whole = False

    def read(self, head: str) -> Reading[bool]:
        """Read from just inside the opening brace. False if it was not a call."""
        scanner, envelope = self._scanner, self._envelope
        self._hold(head)
        name, early, done = "", "", False
        strays: list[str] = []
        while self._room >= 0 and (member := (yield from scanner.look(_MEMBER))):
            key = member.holes["key"]
            is_arguments = key in envelope.arguments_keys and not done
            if not (self._marked or self._started or is_arguments or key in envelope.other_keys):
                break
            self._hold(scanner.take(member.length))
            self._hold((yield from scanner.skip_space()))
            if is_arguments and name and (self._started or (yield from scanner.peek()) in ("{", '"')):
                self._start(name)
                if (yield from scanner.peek()) == "{":
                    scanner.end_call((yield from self._json.container(scanner, scanner.argue)))
                    done = True
                    continue
            if key == envelope.name_key and not name:
                name = yield from self._name()
                if not name:
                    break
            elif is_arguments:
                early = yield from self._held_value()
            elif (value := (yield from self._held_value())) and key not in envelope.other_keys:
                strays.append(f"{quoted(key)}: {value}")
            if name and (self._marked or early):
                self._start(name)
            if self._started and early and not done:
                scanner.argue(_arguments(early))
                scanner.end_call(self._whole)
                done = True
        if not self._started:
            self._release()
            return False
        cut_off = scanner.ran_out
        if cut_off and not (yield from scanner.look(_END)):
            scanner.at = len(scanner.text)
        closed = yield from scanner.accept(_END)
        if not done and (closed or not cut_off):
            yield from self._without_arguments(strays, bool(closed))
        return True

    def _without_arguments(self, strays: list[str], closed: bool) -> Reading[None]:
        """Members beside the name are the arguments, if it has no others. Bad JSON goes on as written."""
        scanner = self._scanner
        if closed or (yield from scanner.at_call_end()):
            scanner.argue("{" + ", ".join(strays) + "}")
            scanner.end_call(True)
        else:
            scanner.end_call((yield from self._json.container(scanner, scanner.argue)))

    def _name(self) -> Reading[str]:
        if (yield from self._scanner.peek()) != '"':
            return ""
        room, self._room = self._room, min(self._room, WORD_LIMIT)
        text = yield from self._held_value()
        if self._room < 0:
            return ""
        self._room = room
        try:
            name: str = json.loads(text)
        except ValueError:
            return ""
        return name if name.isprintable() and (self._marked or self._scanner.knows(name)) else ""

    def _held_value(self) -> Reading[str]:
        """The text of the next value, or "" if it was too long to hold."""
        first = len(self._held)
        self._whole = yield from self._value(self._hold)
        return "".join(self._held[first:])

    def _value(self, sink: Sink) -> Reading[bool]:
        scanner = self._scanner
        character = yield from scanner.peek()
        if character == '"':
            return (yield from self._json.string(scanner, sink))
        if character in ("{", "["):
            return (yield from self._json.container(scanner, sink, keep_partial=not self._started))
        sink(scanner.take(len((yield from scanner.span(_SCALAR)))))
        return bool((yield from scanner.peek()))

    def _hold(self, text: str) -> None:
        self._held.append(text)
        self._room -= len(text)
        if self._room < 0:
            self._release()

    def _release(self) -> None:
        if text := "".join(self._held):
            self._scanner.say(text)
        self._held.clear()

    def _start(self, name: str) -> None:
        if not self._started:
            self._started = True
            self._held.clear()
            self._scanner.start_call(name)


def _arguments(text: str) -> str:
    """Some models write null for no arguments, or their JSON inside a string."""
    try:
        inner = json.loads(text) if text == "null" or text.startswith('"') else text
    except ValueError:
        return text
    return (inner or "{}").encode(errors="backslashreplace").decode()
