"""Cuts an embedding request into batches, and joins their results again."""

from collections.abc import AsyncIterator
from itertools import chain

from streamkit.core.embeddings import EmbeddingRequest, Embeddings
from streamkit.core.errors import ConfigError
from streamkit.core.operator import Operator, configurable


def batch_inputs(size: int = 64) -> Operator[EmbeddingRequest, EmbeddingRequest]:
    """Between batches other requests get their turn, and no later stage has much to do at once."""
    if size < 1:
        raise ConfigError(f"batch_inputs: size must be at least 1, not {size}")

    async def batch_inputs(requests: AsyncIterator[EmbeddingRequest]) -> AsyncIterator[EmbeddingRequest]:
        async for request in requests:
            for start in range(0, len(request.texts), size):
                yield request.replace(texts=request.texts[start : start + size], start=request.start + start)

    return Operator(batch_inputs)


@configurable
async def join_batches(results: AsyncIterator[Embeddings]) -> AsyncIterator[Embeddings]:
    """Yield one `Embeddings` when the stream ends, as `fold` does for generation."""
    if batches := [batch async for batch in results]:
        texts = tuple(chain.from_iterable(batch.request.texts for batch in batches))
        vectors = tuple(chain.from_iterable(batch.vectors for batch in batches))
        tokens = sum(batch.tokens for batch in batches)
        yield Embeddings(batches[0].request.replace(texts=texts), vectors, tokens)
