"""Puts JSON values on the wire, as server-sent events or as lines."""

from typing import Any

import msgspec

from streamkit.core.value import Value

_encode = msgspec.json.Encoder().encode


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


def sse_frame(frame: Frame) -> bytes:
    if frame.event is None:
        return b"data: %b\n\n" % json_line(frame.data)
    return b"event: %b\ndata: %b\n\n" % (frame.event.encode(), json_line(frame.data))
