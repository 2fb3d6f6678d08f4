"""Reads an upstream's embeddings."""

import msgspec

from streamkit.core.embeddings import Vectors, pack_vector
from streamkit.core.errors import BackendError
from streamkit.protocols.calling.chunks import Counts
from streamkit.protocols.calling.errors import upstream_error


class _Row(msgspec.Struct):
    embedding: msgspec.Raw
    """Decoded one row at a time, so that a large reply never holds the interpreter for long."""
    index: int | None = None


class _Reply(msgspec.Struct):
    data: list[_Row] | None = None
    usage: Counts | None = None


_decode_row = msgspec.json.Decoder(bytes | list[float]).decode


def read_vectors(body: bytes) -> Vectors:
    """Rows may be base64 or numbers, whichever was asked for, and in any order."""
    try:
        reply = msgspec.json.decode(body, type=_Reply)
        if reply.data is None:
            raise upstream_error(body.decode())
        by_index = {
            position if row.index is None else row.index: row for position, row in enumerate(reply.data)
        }
        if sorted(by_index) != list(range(len(reply.data))):
            raise ValueError("their indexes repeat or have gaps")
        rows = tuple(_float32(_decode_row(by_index[index].embedding)) for index in range(len(by_index)))
    except (ValueError, OverflowError) as error:
        raise BackendError(f"cannot read the upstream's vectors: {error}", status=502) from None
    return Vectors(rows, (reply.usage and reply.usage.prompt_tokens) or 0)


def _float32(row: bytes | list[float]) -> bytes:
    packed = row if isinstance(row, bytes) else pack_vector(row)
    if not packed or len(packed) % 4:
        raise ValueError("one is not an array of float32")
    return packed
