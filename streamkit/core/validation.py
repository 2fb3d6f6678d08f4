"""jsonschema, set up for schemas that strangers send. It is slow to import, so `schemas` does that late."""

import functools
import re
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import jsonschema
import msgspec
import referencing
import regex

from streamkit.core.schemas import rewritten
from streamkit.core.value import JsonObject

_PATTERN_SECONDS = 1.0
_CHECK_SECONDS = 20.0
"""Of CPU time. A few `$ref`s that each use the next twice would otherwise take for ever."""

Errors = Iterator[jsonschema.ValidationError]
_deadline: ContextVar[float] = ContextVar("deadline")


def first_error(schema: JsonObject, value: Any) -> jsonschema.ValidationError | None:
    _deadline.set(time.thread_time() + _CHECK_SECONDS)
    source = msgspec.json.encode(schema)
    if b'"unevaluatedProperties"' in source and b'"patternProperties"' in source:
        source = msgspec.json.encode(_with_keys_spelt_out(schema, _keys_in(value)))
    return next(_validator(source).iter_errors(value), None)


def matches_whole(pattern: str, text: str) -> bool:
    """In ASCII mode or not, since engines differ on that."""
    try:
        return any(
            regex.fullmatch(pattern, text, flags, timeout=_PATTERN_SECONDS, concurrent=True)
            for flags in (regex.ASCII, regex.UNICODE)
        )
    except (regex.error, TimeoutError):
        return True  # Nothing shows that the engine which enforced it was wrong.


def _with_keys_spelt_out(schema: JsonObject, keys: set[str]) -> Any:
    """`unevaluatedProperties` matches keys with `re`, which never gives up. So it gets lists of words."""

    def spell_out(node: JsonObject) -> JsonObject:
        if isinstance(patterns := node.get("patternProperties"), dict):
            node["patternProperties"] = spelt = {}
            for place, (pattern, subschema) in enumerate(patterns.items()):
                words = "|".join(re.escape(key) for key in sorted(keys) if _finds(pattern, key)) or "(?!)"
                spelt[rf"(?#{place})\A(?:{words})\Z"] = subschema
        return node

    return rewritten(schema, spell_out)


def _keys_in(value: Any) -> set[str]:
    if isinstance(value, dict):
        return {*value, *_keys_in(list(value.values()))}
    return {key for item in value for key in _keys_in(item)} if isinstance(value, list) else set()


@functools.lru_cache(maxsize=256)
def _validator(source: bytes) -> Any:
    schema = msgspec.json.decode(source)
    draft = jsonschema.validators.validator_for(schema, default=_likely_draft(schema))
    schema.pop("$schema", None)  # Or a `$ref` to the root would bring back the stock keywords.
    return _guarded(draft)(schema, registry=referencing.Registry())


def _likely_draft(schema: JsonObject) -> Any:
    """Many schemas use the forms of an old draft and do not say so."""
    drafts: dict[int, Any] = {2020: jsonschema.Draft202012Validator}

    def note(node: JsonObject) -> JsonObject:
        if any(isinstance(node.get(bound), bool) for bound in ("exclusiveMinimum", "exclusiveMaximum")):
            drafts[4] = jsonschema.Draft4Validator
        elif isinstance(node.get("items"), list):
            drafts[2019] = jsonschema.Draft201909Validator
        return node

    rewritten(schema, note)
    return drafts[min(drafts)]


@functools.cache
def _guarded(draft: Any) -> Any:
    """The draft with `regex` for `re`: it knows `\\p{L}`, lets other threads run, and can give up."""
    stock: dict[str, Callable[..., Errors]] = draft.VALIDATORS

    def reference(*arguments: Any) -> Errors:
        if time.thread_time() > _deadline.get():
            raise TimeoutError("it takes too long")
        return stock["$ref"](*arguments)

    def additional_properties(validator: Any, extra: Any, value: Any, schema: JsonObject) -> Errors:
        if isinstance(value, dict) and (patterns := schema.get("patternProperties")):
            value = {key: item for key, item in value.items() if not any(_finds(p, key) for p in patterns)}
        listed = {"properties": schema.get("properties", {})}
        return stock["additionalProperties"](validator, extra, value, listed)

    keywords = {
        "$ref": reference,
        "additionalProperties": additional_properties,
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
    }
    return jsonschema.validators.extend(draft, keywords)  # type: ignore[no-untyped-call]


def _pattern(validator: Any, pattern: str, value: Any, schema: JsonObject) -> Errors:
    if isinstance(value, str) and not _finds(pattern, value):
        yield jsonschema.ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: JsonObject, value: Any, schema: JsonObject) -> Errors:
    for key, item in value.items() if isinstance(value, dict) else ():
        for pattern, subschema in patterns.items():
            if _finds(pattern, key):
                yield from validator.descend(item, subschema, path=key)


def _finds(pattern: str, text: str) -> bool:
    return regex.search(pattern, text, timeout=_PATTERN_SECONDS, concurrent=True) is not None
