"""Packs the texts of embedding requests into batches, in order of arrival.

Threads that share a batch wait for each other after every operation. So when there is enough work,
each thread takes whole batches instead, in a small context of its own: a lane.
"""

from array import array
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import accumulate
from queue import SimpleQueue
from typing import NamedTuple

from streamkit.backends.llama.context import Context, Slice
from streamkit.backends.llama.worker import Mailbox
from streamkit.core.errors import BackendError

Readers = list[Mailbox[bytes]]


class Inputs(NamedTuple):
    texts: deque["array[int]"]
    """Those that have yet to be evaluated."""
    mailbox: Mailbox[bytes]


class Batcher:
    def __init__(self, context: Context, lanes: Sequence[Context], batch_tokens: int) -> None:
        self._context, self._lanes, self._batch_tokens = context, lanes, batch_tokens
        self._free_lanes: SimpleQueue[Context] = SimpleQueue()
        for lane in lanes:
            self._free_lanes.put(lane)
        self._pool = ThreadPoolExecutor(len(lanes) or 1, "streamkit-lane")
        self._in_lanes: deque[tuple[Future[list[bytes]], Readers]] = deque()
        self.queue: deque[Inputs] = deque()
        self.running: set[Mailbox[bytes]] = set()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def add(self, inputs: Inputs) -> None:
        self.queue.append(inputs)

    def admit(self) -> None:
        self.queue = deque(inputs for inputs in self.queue if not inputs.mailbox.abandoned)

    def step(self) -> bool:
        # Twice as many as can run, so that no lane waits for this thread.
        while len(self._in_lanes) < 2 * len(self._lanes) and self._suits_lanes():
            slices, readers = self._pack()
            self._in_lanes.append((self._pool.submit(self._embed_in_lane, slices), readers))
        if self._in_lanes:
            self.running = {mailbox for _, readers in self._in_lanes for mailbox in readers}
            oldest, readers = self._in_lanes.popleft()
            rows = oldest.result()
        else:
            slices, readers = self._pack()
            self.running = set(readers)
            rows = _embed(self._context, slices) if slices else []
        for mailbox, row in zip(readers, rows, strict=True):
            mailbox.put(row)
        return bool(rows)

    def _suits_lanes(self) -> bool:
        """Whether the next batch fits a lane, and the lanes are busy already or would be."""
        if not self.queue or len(self.queue[0].texts[0]) > self._lanes[0].batch_tokens:
            return False
        backlog = accumulate(min(len(text), self._batch_tokens) for each in self.queue for text in each.texts)
        return bool(self._in_lanes) or any(total > len(self._lanes) * self._batch_tokens for total in backlog)

    def _pack(self) -> tuple[list[Slice], Readers]:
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
        return slices, readers

    def _embed_in_lane(self, slices: list[Slice]) -> list[bytes]:
        lane = self._free_lanes.get()
        try:
            return _embed(lane, slices)
        finally:
            self._free_lanes.put(lane)


def _embed(context: Context, slices: list[Slice]) -> list[bytes]:
    if not context.evaluate(slices):
        raise BackendError("the context has no room for a batch")
    rows = [context.embedding(part.slot) for part in slices]
    for part in slices:
        context.truncate(part.slot, 0)
    return rows
