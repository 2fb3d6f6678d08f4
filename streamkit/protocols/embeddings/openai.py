"""OpenAI's Embeddings API."""

import base64
from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from streamkit.core.embeddings import EmbeddingRequest, Vector, pack_vector
from streamkit.core.request import Origin
from streamkit.core.value import JsonObject
from streamkit.protocols.base import Body, Decoded, Incoming, read_body
from streamkit.protocols.embeddings.base import EmbeddingProtocol, read_texts


class EmbeddingsBody(Body):
    model: str = ""
    input: Any
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: int | None = None


class Embeddings(EmbeddingProtocol):
    def decode(self, incoming: Incoming) -> Decoded:
        body = read_body(EmbeddingsBody, incoming.body)
        origin = Origin("embeddings", body.model_extra or {}, body.encoding_format)
        texts = read_texts(body.input)
        return Decoded(
            EmbeddingRequest(texts=texts, model=body.model, dimensions=body.dimensions, origin=origin)
        )

    def entry(self, request: EmbeddingRequest, index: int, vector: Vector) -> JsonObject:
        packed = request.origin.state == "base64"
        embedding = base64.b64encode(pack_vector(vector)).decode() if packed else vector
        return {"object": "embedding", "index": index, "embedding": embedding}

    def body(self, request: EmbeddingRequest, entries: Sequence[msgspec.Raw], tokens: int) -> JsonObject:
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return {"object": "list", "data": entries, "model": request.model, "usage": usage}
