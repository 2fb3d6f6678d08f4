"""Patterns as xgrammar's structural tags, which vLLM and SGLang enforce."""

from collections import deque
from typing import assert_never

import msgspec

from streamkit.backends.patterns import is_gbnf, schema_of
from streamkit.core.constraint import (
    Choices,
    Fixed,
    FreeText,
    Grammar,
    Json,
    Members,
    OneOf,
    Pattern,
    Regex,
    Repeat,
    Series,
)
from streamkit.core.value import JsonObject
from streamkit.protocols.calling.options import without_nulls

_recent: deque[tuple[Pattern, msgspec.Raw]] = deque(maxlen=4)
"""The choices of a request, and the turns of an agent, come with the very same pattern."""


def structural_tag(pattern: Pattern) -> JsonObject:
    written = next((raw for known, raw in _recent.copy() if known is pattern), None)
    if written is None:
        _recent.append((pattern, written := _written(pattern)))
    return {"type": "structural_tag", "format": written}


def _written(pattern: Pattern) -> msgspec.Raw:
    """Part by part: a tree of dicts for many tools would hold the GIL for long, to encode or to collect."""
    return msgspec.Raw(msgspec.json.encode(_format(pattern)))


def _format(pattern: Pattern) -> JsonObject:
    match pattern:
        case Json():
            return {"type": "json_schema", "json_schema": schema_of(pattern)}
        case Regex(regex):
            return {"type": "regex", "pattern": regex}
        case Choices(options):
            return _format(OneOf(tuple(map(Fixed, options))))
        case Grammar(source):
            return without_nulls(type="grammar", grammar=source, syntax=None if is_gbnf(pattern) else "lark")
        case Fixed(text):
            return {"type": "const_string", "value": text}
        case FreeText(excluding, max_tokens, until):
            free = without_nulls(type="any_text", excludes=excluding, max_tokens=max_tokens)
            return {"type": "tag", "begin": "", "content": free, "end": until} if until else free
        case Series(parts):
            return (
                {"type": "sequence", "elements": list(map(_written, parts))} if parts else _format(Fixed(""))
            )
        case OneOf(options):
            return {"type": "or", "elements": list(map(_written, options))}
        case Members():
            return _format(pattern.approximated())
        case Repeat(part, least, most):
            return {
                "type": "repeat",
                "min": least,
                "max": -1 if most is None else most,
                "content": _format(part),
            }
    assert_never(pattern)
