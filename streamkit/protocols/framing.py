"""Puts JSON values on the wire, as server-sent events or as lines."""

from collections.abc import Iterator
from typing import Any

import msgspec

from streamkit.core.value import JsonObject, Value

_encode = msgspec.json.Encoder().encode
_ITEMS_AT_ONCE = 32


class Frame(Value, frozen=True):
    data: Any
    """Anything that msgspec can write as JSON."""
    event: str | None = None


DONE = Frame(msgspec.Raw(b"[DONE]"))


def json_line(data: Any) -> bytes:
    line = _encode(data)
    if line.isascii():
        return line
    # Some clients split lines at these three characters too.
    return (
        line.replace(b"\xc2\x85", b"\\u0085")
        .replace(b"\xe2\x80\xa8", b"\\u2028")
        .replace(b"\xe2\x80\xa9", b"\\u2029")
    )


def is_long(body: Any) -> bool:
    """Whether it lists so much, such as vectors, that it should be written in pieces."""
    return isinstance(body, dict) and any(map(_is_long_list, body.values()))


def json_pieces(body: JsonObject) -> Iterator[bytes]:
    """The bytes of `json_line`, a few items of each long list at a time."""
    for position, (key, value) in enumerate(body.items()):
        yield b"%b%b:" % (b"," if position else b"{", json_line(key))
        if not _is_long_list(value):
            yield json_line(value)
            continue
        for start in range(0, len(value), _ITEMS_AT_ONCE):
            yield (b"," if start else b"[") + json_line(value[start : start + _ITEMS_AT_ONCE])[1:-1]
        yield b"]"
    yield b"}"


def _is_long_list(value: Any) -> bool:
    return isinstance(value, list) and len(value) > _ITEMS_AT_ONCE


def sse_frame(frame: Frame) -> bytes:
    if frame.event is None:
        return b"data: %b\n\n" % json_line(frame.data)
    return b"event: %b\ndata: %b\n\n" % (frame.event.encode(), json_line(frame.data))
