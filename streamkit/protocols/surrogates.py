"""JavaScript and Java cut strings in the middle of a character, and write the half as a JSON escape."""

import re

_HIGH, _LOW = rb"[dD][89abAB][0-9a-fA-F]{2}", rb"[dD][c-fC-F][0-9a-fA-F]{2}"
_LONE = re.compile(rb"\\u(?:%b(?!\\u%b)|(?<!\\u%b\\u)%b)" % (_HIGH, _LOW, _HIGH, _LOW))
_ENDS_A_STRING = re.compile(rb'\\u%b(?=")' % _HIGH)
_STARTS_A_STRING = re.compile(rb'(?<=")(?=\\u%b)' % _LOW)


def without_halves(json: bytes) -> bytes:
    """Each half that stands alone becomes U+FFFD."""
    return _LONE.sub(rb"\\ufffd", _unambiguous(json))


class HalfJoiner:
    """For the chunks of a stream, where the other half is in the next."""

    def __init__(self) -> None:
        self._half = b""

    def feed(self, json: bytes) -> bytes:
        json = _STARTS_A_STRING.sub(lambda _: self._half, _unambiguous(json))
        self._half = last[0] if (last := _ENDS_A_STRING.search(json)) else b""
        return without_halves(_ENDS_A_STRING.sub(b"", json))


def _unambiguous(json: bytes) -> bytes:
    """The same JSON, in which every backslash begins an escape."""
    return json.replace(b"\\\\", rb"\u005c")
