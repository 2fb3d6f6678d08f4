"""Reads the JSON Schemas that clients send, and checks values against them. No `$ref` is ever fetched."""

import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import msgspec

from streamkit.core.value import JsonObject

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

MAX_DEPTH = 100
"""Levels of nested objects and arrays in one schema."""
_MAX_MESSAGE = 300
_PATTERN_SECONDS = 1.0

_HOLD_NAMED_SCHEMAS = frozenset(
    {"properties", "patternProperties", "$defs", "definitions", "dependencies", "dependentSchemas"}
)
_OF_A_DOCUMENT = ("$defs", "definitions", "$id", "$schema")
_HOLD_DATA = frozenset({"const", "enum", "default", "examples", "dependentRequired"})


def too_deep(schema: JsonObject) -> bool:
    level: list[Any] = [schema]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return False
    return True


def rewritten(schema: Any, change: Callable[[JsonObject], JsonObject]) -> Any:
    """A copy in which `change` has seen every subschema, the innermost first.

    Unknown keywords are entered too, since a `$ref` may point anywhere.
    """
    if isinstance(schema, list):
        return [rewritten(item, change) for item in schema]
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in _HOLD_NAMED_SCHEMAS and isinstance(value, dict):
            copy[keyword] = {name: rewritten(item, change) for name, item in value.items()}
        elif keyword not in _HOLD_DATA:
            copy[keyword] = rewritten(value, change)
    return change(copy)


def target(root: JsonObject, reference: Any) -> Any:
    """What a JSON pointer into `root` points at. None for any other reference."""
    if not isinstance(reference, str):
        return None
    address, _, pointer = reference.partition("#")
    if address not in ("", str(root.get("$id")).rstrip("#")) or pointer[:1] not in ("", "/"):
        return None
    found: Any = root
    for step in unquote(pointer).split("/")[1:]:
        key = step.replace("~1", "/").replace("~0", "~")
        if isinstance(found, list):
            found = {str(index): item for index, item in enumerate(found)}
        found = found.get(key) if isinstance(found, dict) else None
    return found if isinstance(found, dict | bool) else None


def detached(root: JsonObject, part: JsonObject, prefix: str = "d") -> JsonObject:
    """A part of `root` as a schema of its own. What it refers to is in `$defs`, under the prefix."""
    names: dict[str, str] = {}
    waiting: list[str] = []

    def rebase(node: JsonObject) -> JsonObject:
        if target(root, reference := node.get("$ref", 0)) is not None:
            if reference not in names:
                names[reference] = f"{prefix}{len(names)}"
                waiting.append(reference)
            node["$ref"] = f"#/$defs/{names[reference]}"
        return node

    def copy(schema: Any) -> Any:
        if isinstance(schema, dict):
            schema = {keyword: value for keyword, value in schema.items() if keyword not in _OF_A_DOCUMENT}
        return rewritten(schema, rebase)

    schema: JsonObject = copy(part)
    for reference in waiting:  # It grows as definitions refer to others.
        schema.setdefault("$defs", {})[names[reference]] = copy(target(root, reference))
    return schema


def as_list(value: Any) -> list[Any]:
    """A keyword's value as a list, whatever a client put there."""
    return value if isinstance(value, list) else [] if value is None else [value]


def as_dict(value: Any) -> JsonObject:
    return value if isinstance(value, dict) else {}


def violation(schema: JsonObject, value: Any) -> str | None:
    """Why the value is not valid, or None if it is. A schema that cannot be applied admits nothing."""
    try:
        error = next(_validator(msgspec.json.encode(schema)).iter_errors(value), None)
    except Exception as failure:  # A malformed schema makes jsonschema raise almost anything.
        return f"the schema cannot be applied: {failure}"[:_MAX_MESSAGE]
    if error is None:
        return None
    return f"{error.json_path} fails '{error.validator}': {error.message}"[:_MAX_MESSAGE]


def matches(pattern: str, text: str) -> bool:
    """Whether the whole text matches, in ASCII mode or not: engines differ on that."""
    import regex

    try:
        return any(
            regex.fullmatch(pattern, text, flags, timeout=_PATTERN_SECONDS, concurrent=True)
            for flags in (regex.ASCII, regex.UNICODE)
        )
    except (regex.error, TimeoutError):
        return True  # Nothing shows that the engine which enforced it was wrong.


@functools.lru_cache(maxsize=256)
def _validator(source: bytes) -> "Validator":
    import jsonschema
    import referencing

    schema = msgspec.json.decode(source)
    draft = jsonschema.validators.validator_for(schema, default=_likely_draft(schema))
    schema.pop("$schema", None)  # Or a `$ref` to the root would bring back the stock keywords.
    extended: Any = jsonschema.validators.extend(draft, {"pattern": _pattern})  # type: ignore[no-untyped-call]
    return extended(schema, registry=referencing.Registry())  # type: ignore[no-any-return]


def _likely_draft(schema: JsonObject) -> Any:
    """Many schemas use the forms of an old draft and do not say so."""
    import jsonschema

    drafts = {2020: jsonschema.Draft202012Validator}

    def note(node: JsonObject) -> JsonObject:
        if any(isinstance(node.get(bound), bool) for bound in ("exclusiveMinimum", "exclusiveMaximum")):
            drafts[4] = jsonschema.Draft4Validator
        elif isinstance(node.get("items"), list):
            drafts[2019] = jsonschema.Draft201909Validator
        return node

    rewritten(schema, note)
    return drafts[min(drafts)]


def _pattern(validator: "Validator", pattern: str, value: Any, schema: JsonObject) -> Iterator[Exception]:
    """Unlike `re`, `regex` knows `\\p{L}`, lets other threads run, and gives up on endless backtracking."""
    import jsonschema
    import regex

    if isinstance(value, str) and not regex.search(pattern, value, timeout=_PATTERN_SECONDS, concurrent=True):
        yield jsonschema.ValidationError(f"{value!r} does not match {pattern!r}")
