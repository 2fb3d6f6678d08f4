"""Decides what goes into each step of the model.

A sequence runs while it holds a slot. In each step every running sequence gets its newest tokens
evaluated, and prompts fill the rest of the batch a slice at a time.

No room is reserved. When llama.cpp has none for a step, idle slots give up theirs, and then the
youngest sequence gives up its slot. It waits like any other, and goes on from what is still cached.
"""

from itertools import islice

from streamkit.backends.llama.cache import PrefixCache, Slot, common_prefix
from streamkit.backends.llama.context import Context, Slice
from streamkit.backends.llama.sequence import Sequence
from streamkit.core.errors import BackendError

_WORTH_A_WAIT = 8
"""The fewest shared tokens for which a sequence waits a step rather than evaluate them itself."""


class Scheduler:
    def __init__(self, context: Context, cache: PrefixCache, parallel: int) -> None:
        self._context, self._cache, self._parallel = context, cache, parallel
        self._seats = parallel
        """How many may run. It is fewer from when the cache fills until a sequence leaves."""
        self.sequences: list[Sequence] = []
        """In order of arrival."""
        self.running: dict[Sequence, Slot] = {}

    def add(self, sequence: Sequence) -> None:
        self.sequences.append(sequence)

    def admit(self) -> None:
        for sequence in [each for each in self.running if each.over or each.stalled]:
            self._cache.release(self.running.pop(sequence))
            self._seats = self._parallel
        self.sequences = [each for each in self.sequences if not each.over]
        waiting = (each for each in self.sequences if each not in self.running and not each.stalled)
        for sequence in list(islice(waiting, self._seats - len(self.running))):
            if not sequence.started:
                sequence.start()
            if not self._prefix_is_coming(sequence):
                self._seat(sequence)

    def step(self) -> bool:
        while (batch := self._plan()) and not self._context.evaluate(list(batch.values())):
            self._make_room()
        sampling = [sequence for sequence, part in batch.items() if part.wants_logits]
        for sequence, part in batch.items():
            self.running[sequence].tokens += part.tokens
        for sequence, logits in zip(sampling, self._context.logits(len(sampling)), strict=True):
            if not sequence.has_sampled:
                self._cache.remember_prompt(self.running[sequence], logits)
            sequence.advance(logits)
        return bool(self.running)

    def _prefix_is_coming(self, sequence: Sequence) -> bool:
        """Whether a running sequence is about to evaluate tokens that this one could then share."""
        for other, slot in self.running.items() if self._cache.enabled else ():
            shared = common_prefix(sequence.tokens, other.tokens)
            coming = shared - len(slot.tokens)
            if coming > 0 and shared == len(other.tokens):
                return True
            if coming >= _WORTH_A_WAIT and self._context.can_rewind(slot.id, shared):
                return True
        return False

    def _seat(self, sequence: Sequence) -> None:
        slot = self.running[sequence] = self._cache.claim(sequence.tokens)
        sequence.found_in_cache(len(slot.tokens))
        if self._backlog(sequence) == 0 and not sequence.over:
            sequence.advance(slot.prompt_logits)

    def _plan(self) -> dict[Sequence, Slice]:
        """The shortest backlog goes first: a long prompt holds up neither streams nor short prompts."""
        batch, room = {}, self._context.batch_tokens
        if any(sequence.has_sampled for sequence in self.running):
            room //= 2  # Readers are waiting for this step, so it is kept shorter.
        for sequence in sorted(self.running, key=self._backlog):
            slot = self.running[sequence]
            done = len(slot.tokens)
            if not sequence.over and (tokens := sequence.tokens[done : done + room]):
                batch[sequence] = Slice(slot.id, done, tokens, done + len(tokens) == len(sequence.tokens))
                room -= len(tokens)
        return batch

    def _backlog(self, sequence: Sequence) -> int:
        return len(sequence.tokens) - len(self.running[sequence].tokens)

    def _make_room(self) -> None:
        if self._cache.evict():
            return
        if len(self.running) == 1:
            raise BackendError("the cache has no room for a single sequence")
        youngest = max(self.running, key=self.sequences.index)
        self._cache.release(self.running.pop(youngest))
        self._seats = len(self.running)
