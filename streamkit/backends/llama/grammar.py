"""Compiles constraints for one vocabulary, with llguidance."""

import functools
import json
import re
import threading
from collections.abc import Iterator, Sequence

import llama_cpp
import llguidance
import msgspec

from streamkit.backends.llama.grammar_lark import LarkWriter
from streamkit.backends.llama.grammar_schema import approximations
from streamkit.backends.llama.grammar_tokens import TokenTable
from streamkit.core.constraint import Constraint, Fixed, FreeText, Json, OneOf, Pattern, Repeat, Series
from streamkit.core.errors import RequestError
from streamkit.core.value import JsonObject

_CACHED_GRAMMARS = 64
_CACHED_TOKENIZERS = 8
_MAX_MESSAGE = 500
_SIGNS = {"pattern": "regex", "$ref": "Resource|Pointer|Anchor|reference"}
_LIMITS = llguidance.LLParserLimits(max_items_in_row=20_000, step_max_items=500_000, verbose_errors=False)


class Grammars:
    """Cheap to make: the vocabulary is read when the first constraint arrives."""

    def __init__(self, vocab: llama_cpp.llama_vocab_p, end_tokens: Sequence[int]) -> None:
        self._lock = threading.Lock()
        self._table = functools.cache(lambda: TokenTable(vocab, end_tokens))
        self._tokenizer = functools.lru_cache(_CACHED_TOKENIZERS)(lambda m: self._table().tokenizer(m))
        self._compiled = functools.lru_cache(_CACHED_GRAMMARS)(self._compile)

    def matcher(self, constraint: Constraint) -> llguidance.LLMatcher | None:
        """A fresh matcher, or None for an undemanded constraint that cannot be enforced. It blocks."""
        try:
            return self._compiled(msgspec.json.encode(constraint)).deep_copy()
        except RequestError:
            if constraint.demanded:
                raise
            return None

    def _compile(self, encoded: bytes) -> llguidance.LLMatcher:
        pattern = msgspec.json.decode(encoded, type=Constraint).pattern
        with self._lock:
            table = self._table()
            ends = {text: token for text, token in table.controls.items() if token in table.end_tokens}
            fixed = "\0".join(set(_fixed_texts(pattern)))
            markers = frozenset(text for text in table.controls if text in fixed and text not in ends)
            tokenizer = self._tokenizer(markers)
        others = [token for text, token in table.controls.items() if text not in markers and text not in ends]
        # Trying each schema alone doubles the work, so it waits until the whole has failed.
        for schema_of in (_closest, _enforceable):
            grammar = LarkWriter(ends, others, schema_of).grammar(pattern)
            matcher = llguidance.LLMatcher(tokenizer, grammar, log_level=0, limits=_LIMITS)
            if not matcher.is_error():
                return matcher
        raise RequestError(f"the constraint cannot be enforced: {matcher.get_error()[:_MAX_MESSAGE]}")


def _closest(pattern: Json) -> JsonObject:
    return next(_candidates(pattern))


def _enforceable(pattern: Json) -> JsonObject:
    for schema in _candidates(pattern):
        grammar = llguidance.LLMatcher.grammar_from_json_schema(json.dumps(schema))
        failed, messages = llguidance.LLMatcher.validate_grammar_with_warnings(grammar, limits=_LIMITS)
        if not failed:
            return schema
        if "Unsatisfiable" in messages[0]:
            break
    if pattern.demanded:
        raise RequestError(f"the schema of {pattern.name!r} cannot be enforced: {_cause(messages[0])}")
    return _closest(pattern.replace(schema=None if schema.get("type") == "object" else {}))


def _candidates(pattern: Json) -> Iterator[JsonObject]:
    # With one way to space JSON, the grammar fixes whole runs of tokens and the model cannot pad.
    space = "" if pattern.compact else " "
    options = {
        "item_separator": "," + space,
        "key_separator": ":" + space,
        "whitespace_flexible": False,
        "json_allow_general_unicode_escapes": True,
        "lenient": True,
    }
    for schema in approximations({"type": "object"} if pattern.schema is None else pattern.schema):
        yield {**schema, "x-guidance": options}


def _cause(message: str) -> str:
    """llguidance names most keywords itself."""
    keyword = next((f"'{name}': " for name, sign in _SIGNS.items() if re.search(sign, message)), "")
    return keyword + message[:_MAX_MESSAGE]


def _fixed_texts(pattern: Pattern) -> Iterator[str]:
    match pattern:
        case Fixed(text):
            yield text
        case FreeText():
            yield from (*pattern.excluding, *pattern.not_starting, pattern.until)
        case Series(parts) | OneOf(parts):
            for part in parts:
                yield from _fixed_texts(part)
        case Repeat(part):
            yield from _fixed_texts(part)
