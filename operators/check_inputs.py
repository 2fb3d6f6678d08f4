"""Refuses an embedding request that cannot be served, before any work is done."""

from collections.abc import AsyncIterator

from streamkit.core.embeddings import EmbeddingRequest, check_dimensions
from streamkit.core.errors import RequestError
from streamkit.core.operator import configurable
from streamkit.models.model import Model

MAX_INPUTS = 2048
MAX_BYTES = 2**20


@configurable
async def check_inputs(
    requests: AsyncIterator[EmbeddingRequest],
    model: Model,
    max_inputs: int = MAX_INPUTS,
    max_bytes: int = MAX_BYTES,
) -> AsyncIterator[EmbeddingRequest]:
    """`max_bytes` bounds the UTF-8 size of all the texts together."""
    async for request in requests:
        if fault := _fault(request.texts, max_inputs, max_bytes):
            raise RequestError(fault, param="input")
        check_dimensions(request.dimensions, model.backend.profile.embedding_width)
        yield request


def _fault(texts: tuple[str, ...], max_inputs: int, max_bytes: int) -> str | None:
    if isinstance(texts, str):
        return "texts must be a tuple of strings, not one string"
    if not texts:
        return "input is empty"
    if len(texts) > max_inputs:
        return f"too many inputs: {len(texts)} > {max_inputs} maximum"
    if "" in texts:
        return f"input {texts.index('')} is an empty string"
    try:
        size = sum(len(text.encode()) for text in texts)
    except UnicodeEncodeError:
        return "input holds a lone surrogate, which is not text"
    return f"input is too large: {size} bytes > {max_bytes} maximum" if size > max_bytes else None
