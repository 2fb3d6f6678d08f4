"""What every embeddings API has in common."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import msgspec

from streamkit.core.embeddings import EmbeddingRequest, Vector
from streamkit.core.errors import RequestError
from streamkit.core.value import JsonObject
from streamkit.protocols.base import WireProtocol

TOKEN_IDS = (
    "input must be text, not token ids: a request does not say which vocabulary its ids are from, and "
    "another model's give meaningless vectors. "
    "With LangChain, use OpenAIEmbeddings(check_embedding_ctx_length=False)"
)


class EmbeddingProtocol(WireProtocol):
    def entry(self, request: EmbeddingRequest, index: int, vector: Vector) -> Any:
        """One vector as the reply lists it."""
        return vector

    @abstractmethod
    def body(self, request: EmbeddingRequest, entries: Sequence[msgspec.Raw], tokens: int) -> JsonObject:
        """The reply, around entries that are already JSON."""


def read_texts(given: Any) -> tuple[str, ...]:
    """The `input` field. pydantic would describe every wrong item, and there may be millions."""
    texts = given if isinstance(given, list) else [given]
    if all(type(text) is str for text in texts):
        return tuple(texts)
    first = texts[0][0] if isinstance(texts[0], list) and texts[0] else texts[0]
    are_ids = texts is given and type(first) is int
    raise RequestError(TOKEN_IDS if are_ids else "input must be a string or a list of strings", param="input")
