"""Patterns as xgrammar's structural tags, which vLLM and SGLang enforce."""

from typing import assert_never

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


def structural_tag(pattern: Pattern) -> JsonObject:
    return {"type": "structural_tag", "format": _format(pattern)}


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
                {"type": "sequence", "elements": list(map(_format, parts))} if parts else _format(Fixed(""))
            )
        case OneOf(options):
            return {"type": "or", "elements": list(map(_format, options))}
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
