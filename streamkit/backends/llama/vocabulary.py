"""Text to tokens and back. Safe to use from any thread."""

import ctypes
import functools
import re
import unicodedata
from array import array
from bisect import bisect_left
from collections.abc import Iterator

import llama_cpp

from streamkit.backends.llama.weights import Weights
from streamkit.core.errors import RequestError
from streamkit.core.request import Prompt

_CONTROL = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN
_ADDED = llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED
_MANY_MARKERS = 1000
"""llama.cpp's time grows with the square of their number."""
_SPACES = " \t\n\v\f\r"


class Vocabulary:
    def __init__(self, weights: Weights) -> None:
        pointer = llama_cpp.llama_model_get_vocab(weights.pointer)
        assert pointer
        self.pointer = pointer
        self.size = llama_cpp.llama_vocab_n_tokens(pointer)
        self.piece = functools.cache(self._piece)
        self.bos, self.eos = llama_cpp.llama_vocab_bos(pointer), llama_cpp.llama_vocab_eos(pointer)
        self.end_tokens = frozenset(t for t in range(self.size) if llama_cpp.llama_vocab_is_eog(pointer, t))
        count = ctypes.c_int32()
        suppressed = llama_cpp.llama_vocab_get_suppress_tokens(pointer, ctypes.pointer(count))
        self.suppressed: list[int] = suppressed[: count.value] if suppressed else []
        """Tokens that the model must never write."""
        self.markers = dict(self._find_markers(weights.chat_template or ""))
        """The control tokens, by their text."""
        self._strips_accents = weights.strips_accents
        self._marker_lengths = sorted({len(marker) for marker in self.markers}, reverse=True)
        self._marker_start = re.compile("|".join({re.escape(marker[0]) for marker in self.markers}) or "(?!)")

    def text(self, token: int) -> str:
        return self.piece(token).decode(errors="replace") if token >= 0 else ""

    def check(self, tokens: "list[int] | tuple[int, ...]", param: str) -> None:
        for token in (min(tokens, default=0), max(tokens, default=0)):
            if not 0 <= token < self.size:
                message = f"{param}: token id {token} is outside this model's range, 0 to {self.size - 1}"
                raise RequestError(message, param=param)

    def encode_prompt(self, prompt: Prompt) -> "array[int]":
        """Token ids are taken as they are. Text gets one BOS if the model wants it."""
        if prompt.token_ids:
            self.check(prompt.token_ids, "prompt")
            return array("i", prompt.token_ids)
        tokens = self._encode_guarded(prompt)
        if llama_cpp.llama_vocab_get_add_bos(self.pointer) and self.bos not in tokens[:1]:
            tokens.insert(0, self.bos)
        return tokens

    def encode(self, text: str, *, markers: bool = False, framed: bool = False) -> "array[int]":
        """`framed` adds the tokens that the model expects around a text, such as CLS and SEP."""
        if self._strips_accents and not text.isascii():
            text = "".join(c for c in unicodedata.normalize("NFD", text) if unicodedata.category(c) != "Mn")
        data = text.encode(errors="replace")
        room = len(data) + 8
        while True:
            buffer = (llama_cpp.llama_token * room)()
            count = llama_cpp.llama_tokenize(self.pointer, data, len(data), buffer, room, framed, markers)
            if count >= 0:
                return array("i", ctypes.string_at(buffer, 4 * count))
            room = -count

    def _piece(self, token: int) -> bytes:
        length = -llama_cpp.llama_token_to_piece(self.pointer, token, b"", 0, 0, True)
        buffer = ctypes.create_string_buffer(length)
        llama_cpp.llama_token_to_piece(self.pointer, token, buffer, length, 0, True)
        return buffer.raw

    def _attributes(self, token: int) -> int:
        return int(llama_cpp.llama_vocab_get_attr(self.pointer, token))

    def _find_markers(self, template: str) -> Iterator[tuple[str, int]]:
        for token in range(self.size):
            attributes = self._attributes(token)
            if attributes & (_CONTROL | _ADDED) and (text := self.text(token)):
                # Added tokens are a mixture: `<tool_call>` gives a prompt structure, `<table>` is a word.
                structural = text.startswith("<|") or (text[0] in "<[" and text in template)
                if attributes & _CONTROL or structural:
                    yield text, token

    def _markers_in(self, text: str) -> Iterator[tuple[int, int]]:
        for candidate in self._marker_start.finditer(text):
            start = candidate.start()
            for length in self._marker_lengths:
                if (marker := text[start : start + length]) in self.markers:
                    yield start, start + len(marker)
                    break

    def _encode_guarded(self, prompt: Prompt) -> "array[int]":
        text, spans = prompt.text, prompt.plain_spans

        def is_quoted(start: int, end: int) -> bool:
            before = bisect_left(spans, (end, 0))
            return before > 0 and spans[before - 1][1] > start

        found = {place: is_quoted(*place) for place in self._markers_in(text)}
        if not any(found.values()) and len(found) < _MANY_MARKERS:
            return self.encode(text, markers=True)
        # Split at the template's own markers, as the tokenizer would, and take the rest as plain text.
        tokens, done, previous = array("i"), 0, 0
        for (start, end), quoted in found.items():
            if not quoted and start >= done:
                marker = self.markers[text[start:end]]
                attributes = self._attributes(marker)
                tokens += self._encode_plain(text[done:start], previous, attributes)
                tokens.append(marker)
                done, previous = end, attributes
        return tokens + self._encode_plain(text[done:], previous, 0)

    def _encode_plain(self, text: str, marker_before: int, marker_after: int) -> "array[int]":
        """The text between two markers, whose attributes may swallow the spaces next to them."""
        if marker_before & llama_cpp.LLAMA_TOKEN_ATTR_RSTRIP:
            text = text.lstrip(_SPACES)
        if marker_after & llama_cpp.LLAMA_TOKEN_ATTR_LSTRIP:
            text = text.rstrip(_SPACES)
        # llama.cpp matches added tokens even in plain text, so those are cut after their first character.
        cuts = [
            start + 1
            for start, end in self._markers_in(text)
            if self._attributes(self.markers[text[start:end]]) & _ADDED
        ]
        first, *rest = (text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True))
        tokens = self.encode(first)
        for part in rest:
            tokens += self._encode_continuation(part)
        return tokens

    def _encode_continuation(self, text: str) -> "array[int]":
        """Without the space that some tokenizers put at the start of a text."""
        lead, both = self.encode("\n"), self.encode("\n" + text)
        return both[len(lead) :] if both[: len(lead)] == lead else self.encode(text)
