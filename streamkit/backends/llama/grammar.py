"""Compiles constraints for one vocabulary, with llguidance."""

import functools
import hashlib
import json
import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import llama_cpp
import llguidance
import msgspec

from streamkit.backends.llama.grammar_lark import LIMITS, LarkWriter, fault_in
from streamkit.backends.llama.grammar_schema import approximations
from streamkit.backends.llama.grammar_tokens import TokenTable
from streamkit.backends.special_tokens import strings_in
from streamkit.core.constraint import (
    Constraint,
    Fixed,
    FreeText,
    Json,
    Members,
    OneOf,
    Pattern,
    Repeat,
    Series,
)
from streamkit.core.dialect import Dialect
from streamkit.core.errors import RequestError
from streamkit.core.value import JsonObject
from streamkit.dialects.known.calls import CALLS
from streamkit.dialects.known.reasoning import REASONING

_CACHED_GRAMMARS = 64
_CACHED_TOKENIZERS = 8
_MAX_MESSAGE = 500
_SIGNS = {"pattern": "regex", "$ref": "Resource|Pointer|Anchor|reference"}


@dataclass(frozen=True)
class _Keyed:
    digest: bytes
    pattern: Pattern = field(compare=False)


class Grammars:
    """Cheap to make: the vocabulary is read when the first constraint arrives."""

    def __init__(self, vocab: llama_cpp.llama_vocab_p, end_tokens: Sequence[int]) -> None:
        self._lock = threading.Lock()
        self._usual = set(strings_in([CALLS, REASONING]))
        """Each set of markers needs a tokenizer. Counting these always lets one serve most patterns."""
        self._table = functools.cache(lambda: TokenTable(vocab, end_tokens))
        self._tokenizer = functools.lru_cache(_CACHED_TOKENIZERS)(lambda m: self._table().tokenizer(m))
        self._compiled = functools.lru_cache(_CACHED_GRAMMARS)(self._matcher_or_refusal)

    def prepare(self, dialect: Dialect) -> None:
        """Make the tokenizer now. llguidance holds the GIL meanwhile, so it is best done before serving."""
        self._usual = {*self._usual, *strings_in(dialect)}
        self._compile(Fixed(""))

    def matcher(self, constraint: Constraint) -> llguidance.LLMatcher | None:
        """A fresh matcher, or None for an undemanded constraint that cannot be enforced. It blocks."""
        digest = hashlib.sha256(msgspec.json.encode(constraint.pattern)).digest()
        compiled = self._compiled(_Keyed(digest, constraint.pattern))
        if not isinstance(compiled, str):
            return compiled.deep_copy()
        if constraint.demanded:
            raise RequestError(compiled)
        return None

    def _matcher_or_refusal(self, keyed: _Keyed) -> llguidance.LLMatcher | str:
        try:
            return self._compile(keyed.pattern)
        except RequestError as error:
            return error.message

    def _compile(self, pattern: Pattern) -> llguidance.LLMatcher:
        fixed = "\0".join({*self._usual, *_fixed_texts(pattern)})
        with self._lock:
            table = self._table()
            markers = frozenset(text for text in table.controls if text in fixed)
            tokenizer = self._tokenizer(markers)
        others = [token for text, token in table.controls.items() if text not in markers]
        # Trying each schema alone doubles the work, so it waits until the whole has failed.
        for schema_of in (_closest, _enforceable, _smallest):
            grammar = LarkWriter(table.ends, others, schema_of).grammar(pattern)
            matcher = llguidance.LLMatcher(tokenizer, grammar, log_level=0, limits=LIMITS)
            if not matcher.is_error():
                return matcher
        raise RequestError(f"the constraint cannot be enforced: {_readable(matcher.get_error())}")


def _closest(pattern: Json) -> JsonObject:
    return next(_candidates(pattern))


def _enforceable(pattern: Json) -> JsonObject:
    for schema in _candidates(pattern):
        if (fault := fault_in(llguidance.LLMatcher.grammar_from_json_schema(json.dumps(schema)))) is None:
            return schema
        if "Unsatisfiable" in fault:
            break
    if not pattern.demanded:
        return _smallest(pattern)
    keyword = next((f"'{name}': " for name, sign in _SIGNS.items() if re.search(sign, fault or "")), "")
    raise RequestError(
        f"the schema of {pattern.name!r} cannot be enforced: {keyword}{_readable(fault or '')}"
    )


def _smallest(pattern: Json) -> JsonObject:
    if pattern.demanded:
        return _enforceable(pattern)
    is_object = pattern.schema is None or pattern.schema.get("type") == "object"
    return _closest(pattern.replace(schema=None if is_object else {}))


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


def _readable(message: str) -> str:
    if "symbols.len()" in message:
        return "its grammar is too large; use fewer tools or smaller schemas"
    return message.partition("<backtrace>")[0].strip()[:_MAX_MESSAGE]


def _fixed_texts(pattern: Pattern) -> Iterator[str]:
    waiting, seen = [pattern], set()
    while waiting:
        if id(part := waiting.pop()) in seen:
            continue
        seen.add(id(part))
        match part:
            case Fixed(text):
                yield text
            case FreeText():
                yield from (*part.excluding, *part.not_starting, part.until)
            case Series(parts) | OneOf(parts):
                waiting += parts
            case Repeat(inner):
                waiting.append(inner)
            case Members(required, optional, separator, unlisted):
                yield separator
                waiting += [*required, *optional, *filter(None, [unlisted])]
