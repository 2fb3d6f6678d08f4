"""Packs the texts of embedding requests into steps of the model, in order of arrival."""

from array import array
from collections import deque
from typing import NamedTuple

from streamkit.backends.llama.context import Context, Slice
from streamkit.backends.llama.worker import Mailbox
from streamkit.core.errors import BackendError


class Inputs(NamedTuple):
    texts: deque["array[int]"]
    """Those that have yet to be evaluated."""
    mailbox: Mailbox[bytes]


class Batcher:
    def __init__(self, context: Context, batch_tokens: int) -> None:
        self._context, self._batch_tokens = context, batch_tokens
        self.queue: deque[Inputs] = deque()
        self.running: set[Mailbox[bytes]] = set()

    def add(self, inputs: Inputs) -> None:
        self.queue.append(inputs)

    def admit(self) -> None:
        self.queue = deque(inputs for inputs in self.queue if not inputs.mailbox.abandoned)

    def step(self) -> bool:
        slices: list[Slice] = []
        readers, room = [], self._batch_tokens
        while self.queue and len(slices) < self._context.slots:
            texts, mailbox = self.queue[0]
            room -= len(texts[0])
            if room < 0 and slices:  # A text is never split: one that is longer than a batch goes alone.
                break
            slices.append(Slice(len(slices), 0, texts.popleft(), wants_logits=True))
            readers.append(mailbox)
            if not texts:
                self.queue.popleft()
        self.running = set(readers)
        if slices and not self._context.evaluate(slices):
            raise BackendError("the context has no room for a batch")
        for slot, mailbox in enumerate(readers):
            mailbox.put(self._context.embedding(slot))
            self._context.truncate(slot, 0)
        return bool(slices)
