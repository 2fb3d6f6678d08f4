"""Ollama's two embedding routes."""

import time
from collections.abc import Sequence
from typing import Any

import msgspec

from streamkit.core.embeddings import EmbeddingRequest
from streamkit.core.request import Origin
from streamkit.core.value import JsonObject
from streamkit.protocols.base import Body, Decoded, Incoming, Reply, read_body
from streamkit.protocols.embeddings.base import EmbeddingProtocol, read_texts
from streamkit.protocols.ollama.base import OllamaProtocol, served_card, served_name


class EmbedBody(Body):
    model: str = ""
    input: Any = ""
    truncate: bool = True
    dimensions: int | None = None


class PromptBody(Body):
    model: str = ""
    prompt: str = ""


class OllamaEmbed(OllamaProtocol, EmbeddingProtocol):
    """`/api/embed`. Clients send no input to have a model loaded."""

    def decode(self, incoming: Incoming) -> Decoded | Reply:
        body = read_body(EmbedBody, incoming.body)
        if body.input in ("", []):
            return Reply({"model": served_card(body.model, incoming).name, "embeddings": []})
        request = EmbeddingRequest(
            texts=read_texts(body.input),
            model=served_name(body.model, incoming),
            dimensions=body.dimensions,
            truncate=body.truncate,
            origin=Origin("ollama_embed", state=time.monotonic_ns()),
        )
        return Decoded(request)

    def body(self, request: EmbeddingRequest, entries: Sequence[msgspec.Raw], tokens: int) -> JsonObject:
        now = time.monotonic_ns()
        return {
            "model": request.model,
            "embeddings": entries,
            "total_duration": now - (request.origin.state or now),
            "load_duration": 0,
            "prompt_eval_count": tokens,
        }


class OllamaEmbeddings(OllamaProtocol, EmbeddingProtocol):
    """`/api/embeddings`, the older route: one text, and a vector that is not normalised."""

    def decode(self, incoming: Incoming) -> Decoded | Reply:
        body = read_body(PromptBody, incoming.body)
        if not body.prompt:
            served_card(body.model, incoming)
            return Reply({"embedding": []})
        model = served_name(body.model, incoming)
        return Decoded(EmbeddingRequest.of(body.prompt, model=model, normalize=False))

    def body(self, request: EmbeddingRequest, entries: Sequence[msgspec.Raw], tokens: int) -> JsonObject:
        return {"embedding": entries[0]}
