"""Small vocabularies, read by llama.cpp itself, on which a grammar can be fed text or sampled."""

import functools
import re
import tempfile
from pathlib import Path

import gguf
import llama_cpp
import msgspec
import numpy as np

from streamkit.backends.llama.grammar import Grammars
from streamkit.dialects.known.calls import CALLS
from streamkit.dialects.known.reasoning import REASONING

ENDS = ["</s>", "<|im_end|>", "<|call|>", "<|return|>"]
_DESCRIPTIONS = msgspec.json.encode([CALLS, REASONING]).decode()
_TAGS = set(re.findall(r"<[^<>\s{}\\\"]+>|\[/?[A-Z_]+\]", _DESCRIPTIONS))
MARKERS = sorted(
    {tag for tag in _TAGS if "DSML" not in tag} - {*ENDS} | {"｜DSML｜", '<|"|>', "<|im_start|>"}
)
_WORDS = ['{"', '":', '",', '"}', "}}", "</", ">\n", "\n\n", '▁"', "▁{", "na", "me", "name", "th", "in", "▁"]
KINDS = {"control": gguf.TokenType.CONTROL, "added": gguf.TokenType.USER_DEFINED, "plain": None}


class Vocabulary:
    """Bytes and a few words. `kind` says what sort of token each marker is, if any."""

    def __init__(self, kind):
        rows = [("<unk>", gguf.TokenType.UNKNOWN), *((end, gguf.TokenType.CONTROL) for end in ["<s>", *ENDS])]
        rows += [(f"<0x{byte:02X}>", gguf.TokenType.BYTE) for byte in range(256)]
        rows += [(word, gguf.TokenType.NORMAL) for word in _WORDS]
        rows += [(marker, KINDS[kind]) for marker in MARKERS if KINDS[kind]]
        self.texts = [text for text, _ in rows]
        self.ends = [self.texts.index(end) for end in ENDS]
        self.pieces = [
            bytes([int(text[1:-1], 16)])
            if sort == gguf.TokenType.BYTE
            else text.replace("▁", " ").encode()
            if sort == gguf.TokenType.NORMAL
            else text.encode()
            for text, sort in rows
        ]
        self.pointer = _load(rows)
        self.grammars = Grammars(self.pointer, self.ends)
        self._ids = {piece: token for token, piece in enumerate(self.pieces)}
        longest_first = sorted(self._ids, key=len, reverse=True)
        self._cut = re.compile(b"|".join(map(re.escape, longest_first))).findall

    def accepts(self, constraint, text):
        """Whether the text, cut into the longest tokens, is a whole answer."""
        matcher = self.after(constraint, text)
        return matcher is not None and matcher.is_accepting()

    def after(self, constraint, text):
        matcher = self.grammars.matcher(constraint)
        for piece in self._cut(text.encode()):
            if not matcher.consume_token(self._ids[piece]):
                return None
        return matcher

    def forced(self, matcher):
        return [self.pieces[token].decode(errors="replace") for token in matcher.compute_ff_tokens()]

    def allows(self, matcher, text):
        return bool(matcher.compute_logit_bias()[self._ids[text.encode()]])

    def sample(self, constraint, random, example="", rare="", limit=1500):
        """What a model that half remembers the example would write; None if it ran past the limit."""
        weights = np.array([1.0 if re.fullmatch(rb"[a-z0-9]", piece) else 0.02 for piece in self.pieces])
        weights[[self._ids[text.encode()] for text in ['"', "}", "]", ")", "'", ",", "<", "\n"]]] = 6
        seen = [self._ids[piece] for piece in self._cut(example.encode())]
        weights[[token for token in seen if len(self.pieces[token]) > 4]] = 6
        weights[[self._ids[piece] for piece in self._cut(rare.encode()) if len(piece) > 4]] = 1e-4
        weights[self.ends] = 3
        matcher, text = self.grammars.matcher(constraint), b""
        recent = []
        for _ in range(limit):
            allowed = weights * np.frombuffer(matcher.compute_logit_bias(), np.uint8)
            for position in range(2, len(seen)):
                if seen[position - 2 : position] == recent[-2:] and allowed[seen[position]]:
                    allowed[seen[position]] += 20_000
            assert not matcher.is_error(), (text, matcher.get_error())
            token = int(random.choice(len(allowed), p=allowed / allowed.sum()))
            if token in self.ends:
                return text.decode(errors="replace")
            matcher.consume_token(token)
            recent.append(token)
            text += self.pieces[token]
        return None


def _load(rows):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "vocabulary.gguf")
        writer = gguf.GGUFWriter(path, "llama")
        writer.add_tokenizer_model("llama")
        writer.add_token_list([text for text, _ in rows])
        writer.add_token_types([sort for _, sort in rows])
        writer.add_token_scores([0.0] * len(rows))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.close()
        options = llama_cpp.llama_model_default_params()
        options.vocab_only = True
        return llama_cpp.llama_model_get_vocab(llama_cpp.llama_model_load_from_file(bytes(path), options))


vocabulary = functools.cache(Vocabulary)
