"""Cuts vectors to the requested width and scales them to unit length."""

import math
from array import array
from collections.abc import AsyncIterator

from streamkit.core.embeddings import EmbeddingRequest, Embeddings, Vector, check_dimensions
from streamkit.core.operator import configurable


@configurable
async def shorten(results: AsyncIterator[Embeddings]) -> AsyncIterator[Embeddings]:
    """Apply each request's `dimensions`, then its `normalize`."""
    async for result in results:
        yield result.replace(vectors=tuple(_shortened(vector, result.request) for vector in result.vectors))


def _shortened(vector: Vector, request: EmbeddingRequest) -> Vector:
    check_dimensions(request.dimensions, len(vector))
    kept = vector[: request.dimensions]
    if request.normalize and (length := math.hypot(*kept)):
        # Rounded to float32, so that every encoding carries the same numbers.
        return tuple(array("f", [component / length for component in kept]))
    return kept
