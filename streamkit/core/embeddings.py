"""Requests for vectors, their results, and what a backend that makes them must do."""

import struct
from collections.abc import Sequence
from typing import Any, Protocol, Self, runtime_checkable

from msgspec import field

from streamkit.core.errors import ContextLengthError, RequestError
from streamkit.core.request import Origin, new_id
from streamkit.core.value import Value

Vector = Sequence[float]


class EmbeddingRequest(Value, frozen=True, kw_only=True):
    texts: tuple[str, ...]
    model: str = ""
    dimensions: int | None = None
    """Keep only this many leading components."""
    normalize: bool = True
    truncate: bool = False
    """Cut a text that is too long for the model, instead of refusing it."""
    start: int = 0
    """For a batch, the position of its first text in the request that it was cut from."""

    id: str = field(default_factory=new_id)
    caller: str | None = None
    origin: Origin = field(default_factory=Origin)

    @classmethod
    def of(cls, *texts: str, **options: Any) -> Self:
        return cls(texts=texts, **options)


class Embeddings(Value, frozen=True):
    """One vector for each of a request's texts, in order."""

    request: EmbeddingRequest
    vectors: tuple[Vector, ...]
    tokens: int


class Vectors(Value, frozen=True):
    """What a backend returns."""

    rows: tuple[bytes, ...]
    """One for each input, in order: little-endian float32, pooled but not necessarily normalised."""
    tokens: int
    """How many tokens were evaluated."""


@runtime_checkable
class Embedder(Protocol):
    async def embed(self, texts: Sequence[str], *, truncate: bool = False) -> Vectors:
        """A text that is too long is a `TextTooLongError` unless `truncate`. Cancelling drops the work."""


class TextTooLongError(ContextLengthError):
    def __init__(self, index: int, tokens: int, limit: int) -> None:
        super().__init__(tokens, limit)
        self.index, self.tokens, self.limit = index, tokens, limit
        self.message = f"input {index} is too long: {tokens} tokens > {limit} maximum"
        self.args, self.param = (self.message,), "input"


def check_dimensions(dimensions: int | None, width: int | None) -> None:
    """An upstream model's `width` is unknown until it has answered."""
    if dimensions is not None and not 1 <= dimensions <= (width or dimensions):
        allowed = f"from 1 to {width}, the model's width" if width else "at least 1"
        raise RequestError(f"dimensions must be {allowed}, not {dimensions}", param="dimensions")


def pack_vector(vector: Vector) -> bytes:
    return struct.pack(f"<{len(vector)}f", *vector)


def unpack_vector(row: bytes) -> Vector:
    return struct.unpack(f"<{len(row) // 4}f", row)
