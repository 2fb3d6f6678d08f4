"""Which tokens the context holds, and how a new sequence gets to use them.

A slot is one of llama.cpp's sequence ids. Slots with a common prefix share its cells, so a copy
costs no room. When a sequence leaves, its slot keeps its tokens until the slot or the room is needed.
"""

from array import array
from dataclasses import dataclass, field

import numpy as np

from streamkit.backends.llama.context import Context, Logits

_EVICTED_AT_ONCE = 256


@dataclass(eq=False)
class Slot:
    id: int
    tokens: "array[int]" = field(default_factory=lambda: array("i"))
    """Those that have been evaluated."""
    prompt_logits: Logits | None = None
    """What follows the first `prompt_length` tokens, so that the same prompt again needs no step."""
    prompt_length: int = 0


def common_prefix(first: "array[int]", second: "array[int]") -> int:
    length = min(len(first), len(second))
    if length == 0:
        return 0
    differs = np.frombuffer(first, np.intc, length) != np.frombuffer(second, np.intc, length)
    return int(differs.argmax()) if differs.any() else length


class PrefixCache:
    def __init__(self, context: Context, *, enabled: bool) -> None:
        self.enabled = enabled
        self._context = context
        self._slots = [Slot(index) for index in range(context.slots)]
        self._idle = list(self._slots)
        """The least recently used first."""

    def claim(self, tokens: "array[int]") -> Slot:
        """A slot that holds as much of `tokens` as is known. If that is all, it has their logits too."""
        usable = {slot: self._usable(slot, tokens) for slot in self._slots}
        source = max(usable, key=lambda slot: (usable[slot], usable[slot] == len(slot.tokens)))
        length = usable[source]
        if source in self._idle and length == len(source.tokens) < len(tokens):
            self._idle.remove(source)  # A later turn: the conversation goes on in its own slot.
            return source
        return self._fork(source, length)

    def remember_prompt(self, slot: Slot, logits: Logits) -> None:
        """The slot holds a whole prompt, which these logits follow."""
        slot.prompt_logits, slot.prompt_length = logits.copy(), len(slot.tokens)
        if self.enabled and not self._context.can_rewind(slot.id, len(slot.tokens)):
            self.release(self._fork(slot, len(slot.tokens)))  # It could never come back to this point.

    def release(self, slot: Slot) -> None:
        self._idle.append(slot)

    def evict(self) -> bool:
        """Drop the last tokens of the idle slot that was used longest ago. False if there are none."""
        slot = next((slot for slot in self._idle if slot.tokens), None)
        if slot is not None:
            self._truncate(slot, max(0, len(slot.tokens) - _EVICTED_AT_ONCE))
        return slot is not None

    def _fork(self, source: Slot, length: int) -> Slot:
        """Take an idle slot and give it the first tokens of another."""
        if source in self._idle and 2 * length > len(source.tokens):
            self._idle.remove(source)
            self._idle.append(source)  # Most of it was useful, so it counts as used.
        slot = next((slot for slot in self._idle if not slot.tokens), self._idle[0])
        self._idle.remove(slot)
        if slot is not source:
            self._truncate(slot, 0)
            self._context.copy(source.id, slot.id)
            slot.tokens = source.tokens[:]
            slot.prompt_logits, slot.prompt_length = source.prompt_logits, source.prompt_length
        self._truncate(slot, length)
        return slot

    def _usable(self, slot: Slot, tokens: "array[int]") -> int:
        length = common_prefix(slot.tokens, tokens) if self.enabled else 0
        if length == len(tokens) and length != slot.prompt_length:
            length -= 1  # Evaluating the last token again is the only way to its logits.
        return length if length == len(slot.tokens) or self._context.can_rewind(slot.id, length) else 0

    def _truncate(self, slot: Slot, length: int) -> None:
        if length == len(slot.tokens):
            return
        if not (self._context.can_rewind(slot.id, length) and self._context.truncate(slot.id, length)):
            length = 0
            self._context.truncate(slot.id, 0)
        del slot.tokens[length:]
        if length < slot.prompt_length:
            slot.prompt_logits, slot.prompt_length = None, 0
