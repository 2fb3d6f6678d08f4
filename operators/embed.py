"""The source of vectors."""

import math
from collections.abc import AsyncIterator

from streamkit.core.embeddings import (
    Embedder,
    EmbeddingRequest,
    Embeddings,
    TextTooLongError,
    Vector,
    unpack_vector,
)
from streamkit.core.errors import BackendError, RequestError
from streamkit.core.operator import configurable
from streamkit.models.model import Model


@configurable
async def embed(requests: AsyncIterator[EmbeddingRequest], model: Model) -> AsyncIterator[Embeddings]:
    """Ask the model's backend for each text's vector, at full width and as the model scales it."""
    backend = model.backend
    if not (backend.profile.embeds and isinstance(backend, Embedder)):
        raise RequestError(f"{model.name} is not an embedding model", param="model")
    async for request in requests:
        try:
            made = await backend.embed(request.texts, truncate=request.truncate)
        except TextTooLongError as error:
            raise TextTooLongError(request.start + error.index, error.tokens, error.limit) from None
        yield Embeddings(request, _checked(made.rows, len(request.texts)), made.tokens)


def _checked(rows: tuple[bytes, ...], expected: int) -> tuple[Vector, ...]:
    if len(rows) != expected:
        raise BackendError(f"the backend returned {len(rows)} vectors for {expected} inputs")
    if any(not row or len(row) % 4 or len(row) != len(rows[0]) for row in rows):
        raise BackendError("the backend returned vectors that are empty or of unequal width")
    vectors = tuple(map(unpack_vector, rows))
    if not math.isfinite(sum(map(sum, vectors))):
        raise BackendError("the backend returned a vector that holds NaN or infinity")
    return vectors
