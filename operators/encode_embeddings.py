"""From batches of vectors to a protocol's response body."""

from collections.abc import AsyncIterator
from typing import Any

import msgspec

from streamkit.core.embeddings import Embeddings
from streamkit.core.errors import BackendError, ConfigError
from streamkit.core.operator import Operator
from streamkit.protocols.base import WireProtocol
from streamkit.protocols.embeddings.base import EmbeddingProtocol
from streamkit.protocols.lookup import load_protocol


def encode_embeddings(protocol: WireProtocol | str = "embeddings") -> Operator[Embeddings, Any]:
    """Each batch becomes JSON as it arrives: millions of numbers at once would stall the event loop."""
    wire = load_protocol(protocol)
    if not isinstance(wire, EmbeddingProtocol):
        raise ConfigError(f"encode_embeddings: {type(wire).__name__} is not a protocol for embeddings")

    async def encode_embeddings(results: AsyncIterator[Embeddings]) -> AsyncIterator[Any]:
        request, tokens = None, 0
        entries: list[msgspec.Raw] = []
        async for batch in results:
            request, tokens = batch.request, tokens + batch.tokens
            for index, vector in enumerate(batch.vectors, len(entries)):
                entries.append(msgspec.Raw(msgspec.json.encode(wire.entry(request, index, vector))))
        if request is None:
            raise BackendError("the pipeline made no vectors")
        yield wire.body(request, entries, tokens)

    return Operator(encode_embeddings)
