"""Reads the header of a GGUF file.

`gguf.GGUFReader` makes numpy arrays for every token, which costs seconds and hundreds of megabytes.
"""

import math
import mmap
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from streamkit.core.errors import ConfigError

STRING, ARRAY = 8, 9
SCALARS = dict(enumerate("BbHhIif?")) | {10: "Q", 11: "q", 12: "d"}
LENGTH = struct.Struct("<Q")


def read_metadata(path: Path) -> dict[str, Any]:
    """Strings inside arrays stay bytes: a token need not be valid UTF-8."""
    with _opened(path) as header:
        return header.metadata


def check_gguf(path: Path) -> None:
    """Refuse a file that is not GGUF, or that ends before its last tensor does."""
    from gguf.constants import GGML_QUANT_SIZES

    with _opened(path) as header:
        end = 0
        for _ in range(header.tensor_count):
            header.string()
            shape = header.numbers("Q", header.number("I"))
            # A type newer than the table counts as empty; llama.cpp has the last word.
            block, block_bytes = GGML_QUANT_SIZES.get(header.number("I"), (1, 0))
            end = max(end, header.number("Q") + math.prod(shape) // block * block_bytes)
        padding = -header.position % header.metadata.get("general.alignment", 32)
        expected, size = header.position + (end and padding + end), len(header.data)
    if size < expected:
        raise ConfigError(f"{path} is cut short, at {size:,} of {expected:,} bytes: download it again")


class _Header:
    def __init__(self, data: mmap.mmap) -> None:
        self.data = data
        self.position = len(b"GGUF")
        if (version := self.number("I")) not in (2, 3):
            raise ValueError(f"unknown version {version}")
        self.tensor_count, entries = self.numbers("Q", 2)
        self.metadata = {self.string().decode(): self.value(self.number("I")) for _ in range(entries)}

    def numbers(self, code: str, count: int) -> tuple[Any, ...]:
        layout = struct.Struct(f"<{count}{code}")
        self.position += layout.size
        return layout.unpack_from(self.data, self.position - layout.size)

    def number(self, code: str) -> Any:
        return self.numbers(code, 1)[0]

    def string(self) -> bytes:
        start = self.position + LENGTH.size
        self.position = start + LENGTH.unpack_from(self.data, self.position)[0]
        return self.data[start : self.position]

    def value(self, kind: int) -> Any:
        if kind == STRING:
            return self.string().decode(errors="replace")
        if kind != ARRAY:
            return self.number(SCALARS[kind])
        kind, count = self.number("I"), self.number("Q")
        return [self.string() for _ in range(count)] if kind == STRING else self.numbers(SCALARS[kind], count)


@contextmanager
def _opened(path: Path) -> Iterator[_Header]:
    try:
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise ConfigError(f"{path} is not a GGUF file (for safetensors, name the whole folder)")
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                yield _Header(data)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from error
    except (struct.error, ValueError, KeyError, TypeError, ArithmeticError) as error:
        raise ConfigError(f"{path} is cut short or corrupt: its GGUF header cannot be read") from error
