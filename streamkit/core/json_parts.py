"""Refuses JSON of too many parts, before it is decoded."""

from collections import Counter
from collections.abc import Iterator, Sequence

from streamkit.core.errors import RequestError

_MOST_PARTS = (("objects and arrays", b"{[", 100_000), ("keys", b":", 300_000), ("values", b",", 1_100_000))
"""By the signs that they are counted by. Making more of them would hold the GIL for too long."""
_PIECE = 1 << 18


def check_parts(documents: Sequence[bytes | str], what: str, param: str | None = None) -> None:
    """The limits hold for all of them together."""
    if sum(map(len, documents)) <= min(most for _, _, most in _MOST_PARTS):
        return
    counts: Counter[str] = Counter()
    for document in documents:
        data = document.encode(errors="replace") if isinstance(document, str) else document
        for piece in _outside_strings(data):
            for name, signs, most in _MOST_PARTS:
                counts[name] += sum(map(piece.count, signs))
                if counts[name] > most:
                    message = f"there are more {name} than the limit of {most} in {what}"
                    raise RequestError(message, status=413, param=param)


def _outside_strings(data: bytes) -> Iterator[bytes]:
    in_string, escaping = False, False
    for start in range(0, len(data), _PIECE):
        piece = data[start + escaping : start + _PIECE].replace(b"\\\\", b"")
        parts = piece.replace(b'\\"', b"").split(b'"')
        yield b"".join(parts[in_string::2])
        in_string, escaping = in_string ^ (len(parts) % 2 == 0), piece.endswith(b"\\")
