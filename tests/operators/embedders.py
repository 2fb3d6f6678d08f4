"""A backend whose vectors can be worked out by eye."""

import asyncio

from streamkit import Model, Profile
from streamkit.core.embeddings import TextTooLongError, Vectors, pack_vector


class CountingEmbedder:
    """A text's vector is (3, 4, its length). Each word is a token, and ten fit."""

    def __init__(self, rows=None, width=3):
        self.profile = Profile(generates=False, embeds=True, embedding_width=width)
        self.rows = rows
        self.batches = []

    async def embed(self, texts, *, truncate=False):
        self.batches.append(tuple(texts))
        counts = [len(text.split()) for text in texts]
        for index, count in enumerate(counts):
            if count > 10 and not truncate:
                raise TextTooLongError(index, count, 10)
        await asyncio.sleep(0)
        vectors = [(3, 4, len(text)) for text in texts] if self.rows is None else self.rows
        return Vectors(tuple(map(pack_vector, vectors)), sum(min(count, 10) for count in counts))


def counting_model(**options):
    return Model("counter", CountingEmbedder(**options))
