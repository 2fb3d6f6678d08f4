"""Rewrites one element per argument as JSON.

These dialects escape nothing, so a closing tag counts only when more of the call's structure follows.
"""

from collections.abc import Sequence
from json.encoder import encode_basestring as quoted

from streamkit.core.dialect import TagArguments
from streamkit.core.markers import Markers
from streamkit.dialects.machines.phrases import any_of, first_piece
from streamkit.dialects.machines.scanner import Found, Reading, Scanner, Sink
from streamkit.dialects.machines.values import ANY_TYPE, Shape, TypedValue

_DEPTH_LIMIT = 32
_STRING = frozenset({"string"})


class TagReader:
    def __init__(self, style: TagArguments, tail: str, after_call: Sequence[str]) -> None:
        """`tail` closes the call; any of `after_call` shows that the arguments are over."""
        head, _, closer = style.argument.partition("{value}")
        self._style = style
        self._padding = head[len(head.rstrip()) :]
        heads = (head.rstrip(), style.separator + head.rstrip())
        self._head = any_of(*heads)
        self._closer = any_of(closer.rstrip())
        self._tail = any_of(tail.rstrip())
        self._after_call = any_of(*after_call)
        self._after_value = any_of(*heads, *after_call)
        self._after_member = any_of(*heads, closer.rstrip())
        # Where the closing tag was forgotten, the next argument or the call's end may stand in for it.
        padding = closer[: len(closer) - len(closer.lstrip())]
        stand_ins = [] if style.item else ["\n" + first_piece(head), padding + first_piece(tail)]
        stops = [first_piece(closer), padding + first_piece(closer), *stand_ins]
        self._stops = Markers(stop for stop in stops if stop.strip())
        self._verbatim_end = Markers(style.verbatim[1:] if style.verbatim else ())

    def begins(self, scanner: Scanner) -> Reading[bool]:
        """Whether an argument or the end of the call comes next, as it should."""
        return bool((yield from scanner.look(self._after_value))) or scanner.ran_out

    def read(self, scanner: Scanner, sink: Sink, shape: Shape) -> Reading[bool]:
        """Read all the arguments. False if the text ended before they did."""
        sink("{")
        if not (yield from self._members(scanner, sink, shape, 0, keyed=True)):
            return False
        if scanner.ran_out:  # The last marker may be the stop token, which engines withhold.
            blank = not scanner.text[scanner.at :].strip()
            if not (yield from scanner.look(self._after_call)) and (scanner.cut_short or not blank):
                scanner.at = len(scanner.text)
                return False
        sink("}")
        return True

    def _members(self, scanner: Scanner, sink: Sink, shape: Shape, depth: int, keyed: bool) -> Reading[bool]:
        seen: set[str] = set()
        count = 0
        while head := (yield from scanner.look(self._head)):
            scanner.at += head.length
            key = head.holes["key"]
            seen.add(key)
            if label := (", " if count else "") + (quoted(key) + ": " if keyed else ""):
                sink(label)
            member = shape.member(key) if keyed else shape.item(count)
            count += 1
            yield from scanner.skip(self._padding)
            if self._style.item and depth < _DEPTH_LIMIT and (yield from self._nests(scanner, member)):
                whole = yield from self._container(scanner, sink, member, depth + 1)
            else:
                whole = yield from self._scalar(scanner, sink, head, shape, member, seen, depth)
            if not whole:
                return False
        return True

    def _nests(self, scanner: Scanner, shape: Shape) -> Reading[bool]:
        if "string" not in shape.types and shape.types & {"object", "array"}:
            return bool((yield from scanner.look(self._after_member)))  # An empty one has only its closer.
        return shape.types != _STRING and bool((yield from scanner.look(self._head)))

    def _container(self, scanner: Scanner, sink: Sink, shape: Shape, depth: int) -> Reading[bool]:
        first = yield from scanner.look(self._head)
        listed = first is None or first.holes["key"] == self._style.item
        keyed = "array" not in shape.types or ("object" in shape.types and not listed)
        sink("{" if keyed else "[")
        if not (yield from self._members(scanner, sink, shape, depth, keyed)):
            return False
        if not (yield from scanner.accept(self._closer)) and scanner.ran_out:
            return False
        sink("}" if keyed else "]")
        return True

    def _scalar(
        self,
        scanner: Scanner,
        sink: Sink,
        head: Found[str],
        parent: Shape,
        shape: Shape,
        seen: set[str],
        depth: int,
    ) -> Reading[bool]:
        style, key = self._style, head.holes["key"]
        value = TypedValue(self._types(head, shape), sink, python=style.python)
        if style.verbatim and (yield from scanner.skip(style.verbatim[0])):
            scanner.take(len((yield from scanner.copy_until(self._verbatim_end, value.add))))
        while (yield from scanner.copy_until(self._stops, value.add, drop_partial=True)):
            closer = yield from scanner.look(self._closer)
            if closer and closer.holes.get("key", key) == key:
                following = self._after_member if depth else self._after_value
                if (yield from scanner.look(following, closer.length)) or scanner.ran_out:
                    scanner.at += closer.length
                    break
            elif scanner.ran_out:
                scanner.at = len(scanner.text)
                continue
            elif (yield from self._closer_forgotten(scanner, parent, seen)):
                break
            value.add(scanner.take(1))
        else:
            value.cut_off()
            return False
        value.finish()
        return True

    def _closer_forgotten(self, scanner: Scanner, parent: Shape, seen: set[str]) -> Reading[bool]:
        if head := (yield from scanner.look(self._head)):
            return head.holes["key"] not in seen and parent.declares(head.holes["key"])
        if tail := (yield from scanner.look(self._tail)):
            return bool((yield from scanner.look(self._after_call, tail.length))) or scanner.ran_out
        return False

    def _types(self, head: Found[str], shape: Shape) -> frozenset[str]:
        stated = head.holes.get("type")
        if stated == self._style.string_type and not self._style.quoted:
            return _STRING
        return ANY_TYPE - _STRING if stated or self._style.quoted else shape.types
