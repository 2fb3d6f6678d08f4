"""A checkpoint's tokenizer.json as GGUF metadata."""

import base64
import re
from collections.abc import Iterator

from gguf import GGUFWriter, TokenType

from streamkit.core.value import JsonObject
from streamkit.weights.checkpoint import Checkpoint
from streamkit.weights.conversion.architectures import unsupported

SPACE = "▁"
BYTE_TOKEN = re.compile(r"<0x[0-9A-F]{2}>")
# Some checkpoints forget to flag their turn markers as special.
MARKER = re.compile(r"<[|｜].*[|｜]>")

CONTRACTIONS_AND_WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
SYMBOLS_AND_SPACES = r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
CASED_WORDS = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|"
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|"
)
# llama.cpp knows each way of splitting text into words by a name. A wrong one gives wrong tokens silently.
SPLITTERS = {
    ("ByteLevel",): "gpt-2",
    ("Digits", "ByteLevel"): "smollm",
    (CONTRACTIONS_AND_WORDS + r"\p{N}{1,3}" + SYMBOLS_AND_SPACES,): "llama-bpe",
    (CONTRACTIONS_AND_WORDS + r"\p{N}" + SYMBOLS_AND_SPACES,): "qwen2",
    (CASED_WORDS + r"\p{N}" + SYMBOLS_AND_SPACES.replace(r"[\r\n]*", r"[\r\n/]*"),): "tekken",
}


class Vocabulary:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.tokenizer: JsonObject = checkpoint.json("tokenizer.json", required=True)
        self.model: JsonObject = self.tokenizer["model"]
        entries = self.model["vocab"]
        if isinstance(entries, list):
            entries = {text: index for index, (text, _) in enumerate(entries)}
        self.added: list[JsonObject] = self.tokenizer.get("added_tokens") or []
        self.ids: dict[str, int] = entries | {token["content"]: token["id"] for token in self.added}
        size = checkpoint.json("config.json")["vocab_size"]
        if max(self.ids.values()) >= size:
            raise unsupported(checkpoint, f"its tokenizer has more tokens than the model's {size}")
        self.texts = [f"[PAD{index}]" for index in range(size)]
        self.types = [TokenType.UNUSED] * size
        for text, index in self.ids.items():
            self.texts[index], self.types[index] = text, TokenType.NORMAL
        for token in self.added:
            is_control = token.get("special") or MARKER.fullmatch(token["content"])
            self.types[token["id"]] = TokenType.CONTROL if is_control else TokenType.USER_DEFINED

    def add_to(self, writer: GGUFWriter) -> None:
        # Files from before the `type` key was written are told apart by their shape.
        if "merges" in self.model:
            (self._add_sentencepiece if self.model.get("byte_fallback") else self._add_byte_pairs)(writer)
        elif isinstance(self.model["vocab"], list):
            self._add_unigram(writer)
        elif self.model.get("continuing_subword_prefix") == "##":
            self._add_wordpiece(writer)
        else:
            raise unsupported(self.checkpoint, f"its tokenizer is a {self.model.get('type')}")
        writer.add_token_list(self.texts)
        writer.add_token_types(self.types)
        self._add_roles(writer)
        if template := self.checkpoint.chat_template():
            writer.add_chat_template(template)

    def _add_byte_pairs(self, writer: GGUFWriter) -> None:
        steps = list(self._steps("pre_tokenizer"))
        splitter = tuple(
            step["pattern"].get("Regex") if step["type"] == "Split" else step["type"]
            for step in steps
            if step.get("use_regex", True)
        )
        if splitter not in SPLITTERS or any(step.get("add_prefix_space") for step in steps):
            raise unsupported(self.checkpoint, "its tokenizer splits words in an unknown way")
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(SPLITTERS[splitter])
        writer.add_token_merges([" ".join(pair) for pair in self._merges()])
        writer.add_bool("tokenizer.ggml.clean_spaces", False)

    def _add_sentencepiece(self, writer: GGUFWriter) -> None:
        """llama.cpp makes the best-scoring token first, so scores follow the order of the merges."""
        merges = self._merges()
        ranks = {"".join(pair): rank for rank, pair in reversed(list(enumerate(merges)))}
        for index, text in enumerate(self.texts):
            if BYTE_TOKEN.fullmatch(text):
                self.types[index] = TokenType.BYTE
        metaspace = self._step("pre_tokenizer", "Metaspace")
        writer.add_tokenizer_model("llama")
        writer.add_token_scores([-float(ranks.get(text, len(merges))) for text in self.texts])
        writer.add_add_space_prefix(bool(self._step("normalizer", "Prepend")) or _prepends(metaspace))

    def _add_unigram(self, writer: GGUFWriter) -> None:
        scores = [float(score) for _, score in self.model["vocab"]]
        writer.add_tokenizer_model("t5")
        writer.add_token_scores(scores + [0.0] * (len(self.texts) - len(scores)))
        writer.add_add_space_prefix(_prepends(self._step("pre_tokenizer", "Metaspace")))
        writer.add_remove_extra_whitespaces(True)
        if table := self._step("normalizer", "Precompiled").get("precompiled_charsmap"):
            writer.add_precompiled_charsmap(base64.b64decode(table))

    def _add_wordpiece(self, writer: GGUFWriter) -> None:
        """llama.cpp marks the start of a word, where WordPiece marks a continuation."""
        for index, text in enumerate(self.texts):
            if self.types[index] is TokenType.NORMAL:
                self.texts[index] = text[2:] if text.startswith("##") and text != "##" else SPACE + text
        normalizer = self._step("normalizer", "BertNormalizer")
        lowercase = self.checkpoint.json("tokenizer_config.json").get(
            "do_lower_case", normalizer.get("lowercase")
        )
        strip_accents = lowercase if normalizer.get("strip_accents") is None else normalizer["strip_accents"]
        writer.add_tokenizer_model("bert")
        writer.add_bool("tokenizer.ggml.normalizer.lowercase", bool(lowercase))
        writer.add_bool("tokenizer.ggml.normalizer.strip_accents", bool(strip_accents))

    def _add_roles(self, writer: GGUFWriter) -> None:
        named = self.checkpoint.special_tokens()
        config = self.checkpoint.json("config.json") | self.checkpoint.json("generation_config.json")
        ids = {key.removesuffix("_token"): self.ids[text] for key, text in named.items() if text in self.ids}
        if isinstance(config.get("bos_token_id"), int):
            ids.setdefault("bos", config["bos_token_id"])
        before, after = self._frame()
        if before is not None:
            ids["bos"] = before
        stops = config.get("eos_token_id")
        ends = [after, ids.pop("eos", None), *(stops if isinstance(stops, list) else [stops])]
        # GGUF has room for three tokens that end generation.
        distinct_ends = dict.fromkeys(end for end in ends if end is not None)
        ids.update(zip(("eos", "eot", "eom"), distinct_ends, strict=False))
        for role in ("bos", "eos", "eot", "eom", "unk", "sep", "pad", "mask"):
            if ids.get(role, -1) in range(len(self.texts)):
                getattr(writer, f"add_{role}_token_id")(ids[role])
        writer.add_add_bos_token(before is not None)
        writer.add_add_eos_token(after is not None)

    def _frame(self) -> tuple[int | None, int | None]:
        """The tokens that the tokenizer puts before and after every text."""
        for step in self._steps("post_processor"):
            if step["type"] == "TemplateProcessing":
                first, last = (step["single"][end].get("SpecialToken", {}).get("id") for end in (0, -1))
                return self.ids.get(first), self.ids.get(last)
            if "cls" in step:
                return step["cls"][1], step["sep"][1]
        return None, None

    def _merges(self) -> list[list[str]]:
        return [pair.split(" ") if isinstance(pair, str) else pair for pair in self.model["merges"]]

    def _steps(self, stage: str) -> Iterator[JsonObject]:
        if step := self.tokenizer.get(stage):
            yield from (
                step.get("normalizers") or step.get("pretokenizers") or step.get("processors") or [step]
            )

    def _step(self, stage: str, kind: str) -> JsonObject:
        return next((step for step in self._steps(stage) if step["type"] == kind), {})


def _prepends(metaspace: JsonObject) -> bool:
    return bool(metaspace) and metaspace.get("add_prefix_space", metaspace.get("prepend_scheme") != "never")
