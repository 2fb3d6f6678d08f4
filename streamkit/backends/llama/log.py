"""Keeps llama.cpp's log off the terminal, and remembers its errors, which name what return codes do not."""

import ctypes
import logging
import threading

import llama_cpp

_ERROR = 4
_logger = logging.getLogger("streamkit.llama")


class _Errors(threading.local):
    def __init__(self) -> None:
        self.lines: list[str] = []


_errors = _Errors()


@llama_cpp.llama_log_callback  # type: ignore[untyped-decorator]
def _record(level: int, text: bytes, _: object) -> None:
    line = text.decode(errors="replace").strip()
    _logger.debug("%s", line)
    if level == _ERROR:
        _errors.lines.append(line)


def capture() -> None:
    llama_cpp.llama_log_set(_record, ctypes.c_void_p())


def cause() -> str:
    """The first error that this thread has logged since it last asked. Later ones only pass it on."""
    lines, _errors.lines = _errors.lines, []
    return lines[0].split(": ", 1)[-1] if lines else "llama.cpp gave no reason"
