"""Shows a llama.cpp vocabulary to llguidance as the parsers will see it: as text."""

import ctypes
import functools
import re
from collections.abc import Iterable, Iterator, Sequence

import llama_cpp
import llguidance

_SPECIAL = b"\xff"
"""llguidance matches a token that starts with this byte by its id alone, never as text."""
_SENTINEL = b"\x02"
_LONGEST_TOKEN = 64


class TokenTable:
    """The text of every token, and which of them end the output or are other control tokens."""

    def __init__(self, vocab: llama_cpp.llama_vocab_p, end_tokens: Sequence[int]) -> None:
        self._vocab = vocab
        self.end_tokens = list(end_tokens)
        self.pieces = list(_pieces(vocab))
        hidden = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN
        self.ends = {self._text(token): token for token in end_tokens if self.pieces[token]}
        self.controls = {
            self._text(token): token
            for token, piece in enumerate(self.pieces)
            if piece and token not in end_tokens and llama_cpp.llama_vocab_get_attr(vocab, token) & hidden
        }
        self._sentinel_length = len(self._tokenize(_SENTINEL))

    def tokenizer(self, markers: frozenset[str]) -> llguidance.LLTokenizer:
        """One in which the control tokens among `markers` match as text, and are forced whole."""
        return llguidance.LLTokenizer(
            llguidance.TokenizerWrapper(_Encoder(self, markers)), eos_token=self.end_tokens
        )

    def encode(self, text: bytes) -> list[int]:
        """The model's own tokens for plain text in the middle of an answer."""
        # SentencePiece puts a space before the first word, unless something else is first.
        for lead, skipped in ((b"", 0), (_SENTINEL, self._sentinel_length)):
            tokens = self._tokenize(lead + text)[skipped:]
            if b"".join(self.pieces[token] for token in tokens) == text:
                return tokens
        return list(self._longest_first(text))

    def _longest_first(self, text: bytes) -> Iterator[int]:
        """For text that the tokenizer would alter. A forced token that breaks the grammar is fatal."""
        while text:
            prefixes = (text[:size] for size in range(min(len(text), _LONGEST_TOKEN), 0, -1))
            piece = next((prefix for prefix in prefixes if prefix in self._plain_tokens), None)
            if piece is None:
                return
            yield self._plain_tokens[piece]
            text = text[len(piece) :]

    @functools.cached_property
    def _plain_tokens(self) -> dict[bytes, int]:
        controls = {*self.controls.values(), *self.end_tokens}
        return {piece: token for token, piece in enumerate(self.pieces) if token not in controls}

    def _text(self, token: int) -> str:
        return self.pieces[token].decode(errors="replace")

    def _tokenize(self, text: bytes) -> list[int]:
        tokens = (llama_cpp.llama_token * (3 * len(text) + 4))()
        count = llama_cpp.llama_tokenize(self._vocab, text, len(text), tokens, len(tokens), False, False)
        return list(tokens[:count])


class _Encoder:
    """What `llguidance.TokenizerWrapper` asks for."""

    bos_token_id = None

    def __init__(self, table: TokenTable, markers: Iterable[str]) -> None:
        self._table = table
        self._markers = {marker.encode(): table.controls[marker] for marker in markers}
        longest_first = sorted(self._markers, key=len, reverse=True)
        self._split = re.compile(b"(%s)" % (b"|".join(map(re.escape, longest_first)) or b"(?!)")).split
        self.eos_token_id = table.end_tokens[0]
        self.tokens = list(table.pieces)
        for token in {*table.controls.values(), *table.end_tokens} - {*self._markers.values()}:
            self.tokens[token] = _SPECIAL + self.tokens[token]

    def __call__(self, text: bytes) -> list[int]:
        tokens: list[int] = []
        for part in filter(None, self._split(text)):
            tokens += [self._markers[part]] if part in self._markers else self._table.encode(part)
        return tokens


def _pieces(vocab: llama_cpp.llama_vocab_p) -> Iterable[bytes]:
    buffer = ctypes.create_string_buffer(16 * 1024)
    for token in range(llama_cpp.llama_vocab_n_tokens(vocab)):
        size = llama_cpp.llama_token_to_piece(vocab, token, buffer, len(buffer), 0, True)
        yield ctypes.string_at(buffer, size)
