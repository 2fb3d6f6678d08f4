"""Requests for vectors, and what a backend that makes them must do."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from streamkit.core.value import Value


class Vectors(Value, frozen=True):
    rows: tuple[bytes, ...]
    """One for each input, in order: little-endian float32, pooled but not necessarily normalised."""
    tokens: int
    """How many tokens were evaluated."""


@runtime_checkable
class Embedder(Protocol):
    async def embed(self, texts: Sequence[str], *, truncate: bool = False) -> Vectors:
        """A text that is too long is a `ContextLengthError` unless `truncate`. Cancelling drops the work."""
