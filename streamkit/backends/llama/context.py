"""llama.cpp's working memory for one model. Only one thread may use it."""

import ctypes
from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from streamkit.backends.llama import log
from streamkit.backends.llama.weights import Weights
from streamkit.core.errors import BackendError, ConfigError

Logits = NDArray[np.float32]
_NO_ROOM = 1


class Slice(NamedTuple):
    """Consecutive tokens of one sequence."""

    slot: int
    position: int
    tokens: "array[int]"
    wants_logits: bool
    """For its last token."""


class Context:
    def __init__(
        self, weights: Weights, *, tokens: int, slots: int, batch_tokens: int, threads: int, outputs: int = 0
    ) -> None:
        params = llama_cpp.llama_context_default_params()
        params.n_ctx, params.n_seq_max = tokens, slots
        params.n_batch = params.n_ubatch = batch_tokens
        params.n_outputs_max = outputs
        params.n_threads = params.n_threads_batch = threads
        params.embeddings = weights.pooling != llama_cpp.LLAMA_POOLING_TYPE_NONE
        params.kv_unified = True  # One pool of cells, which sequences can share.
        params.swa_full = True  # Keeps what has left a sliding window, so that a prefix can be used again.
        pointer = llama_cpp.llama_init_from_model(weights.pointer, params)
        if not pointer:
            raise ConfigError(f"cannot make a context of {tokens} tokens: {log.cause()}")
        self._pointer = pointer
        self._memory: Any = llama_cpp.llama_get_memory(pointer)
        self._weights = weights
        self._vocabulary_size = llama_cpp.llama_vocab_n_tokens(
            llama_cpp.llama_model_get_vocab(weights.pointer)
        )
        self._batch = llama_cpp.llama_batch_init(batch_tokens, 0, 1)
        self.batch_tokens = llama_cpp.llama_n_batch(pointer)
        self.slots = slots
        self.steps = self.evaluated_tokens = 0

    def close(self) -> None:
        llama_cpp.llama_batch_free(self._batch)
        llama_cpp.llama_free(self._pointer)

    def evaluate(self, slices: Sequence[Slice]) -> bool:
        """Run the model. False, with nothing changed, if the memory has no room for the slices."""
        batch, count = self._batch, 0
        ids, positions, slot_counts, slots = batch.token, batch.pos, batch.n_seq_id, batch.seq_id
        outputs = batch.logits
        for slot, start, tokens, wants_logits in slices:
            for position, token in enumerate(tokens, start):
                ids[count], positions[count], slot_counts[count], slots[count][0] = token, position, 1, slot
                outputs[count] = False
                count += 1
            outputs[count - 1] = wants_logits
        batch.n_tokens = count
        status = llama_cpp.llama_decode(self._pointer, batch)
        if status == _NO_ROOM:
            return False
        if status != 0:
            raise BackendError(f"llama.cpp could not evaluate a batch (status {status}): {log.cause()}")
        self.steps += 1
        self.evaluated_tokens += count
        return True

    def logits(self, rows: int) -> Logits:
        """A row for each slice that wanted one, valid until the next evaluation."""
        if rows == 0:
            return np.empty(0, np.float32)
        address = ctypes.addressof(llama_cpp.llama_get_logits(self._pointer).contents)
        values = (ctypes.c_float * (rows * self._vocabulary_size)).from_address(address)
        return np.frombuffer(values, np.float32).reshape(rows, -1)

    def embedding(self, slot: int) -> bytes:
        values = llama_cpp.llama_get_embeddings_seq(self._pointer, slot)
        if not values:
            raise BackendError(f"llama.cpp gave no embedding: {log.cause()}")
        return ctypes.string_at(values, 4 * self._weights.embedding_width)

    def copy(self, source: int, target: int) -> None:
        """Let an empty slot share the cells of another."""
        llama_cpp.llama_memory_seq_cp(self._memory, source, target, -1, -1)

    def can_rewind(self, slot: int, length: int) -> bool:
        """Whether the slot could go on from an earlier point than its end."""
        if window := self._weights.window:
            oldest = llama_cpp.llama_memory_seq_pos_min(self._memory, slot)
            if oldest > max(0, length - window):
                return False
        return not self._weights.recurrent

    def truncate(self, slot: int, length: int) -> bool:
        """False if this kind of memory cannot. Emptying a slot never fails."""
        return not self._memory or llama_cpp.llama_memory_seq_rm(self._memory, slot, length, -1)
