"""The standard streams. Text from models and users is written as text."""

import re
import sys
from typing import TextIO

from streamkit.core.errors import RequestError

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Control characters, which could drive the terminal, become visible escapes."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def complain(message: str) -> None:
    print(f"streamkit: {printable(message)}", file=sys.stderr)


def standard_input() -> TextIO:
    if sys.stdin is None:
        raise RequestError("standard input is closed")
    return sys.stdin
