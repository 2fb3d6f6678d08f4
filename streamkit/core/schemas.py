"""Reads the JSON Schemas that clients send, and checks values against them. No `$ref` is ever fetched."""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from streamkit.core.value import JsonObject

MAX_DEPTH = 100
"""Levels of nested objects and arrays in one schema."""
_MAX_QUOTED = 160

_HOLD_NAMED_SCHEMAS = frozenset(
    {"properties", "patternProperties", "$defs", "definitions", "dependencies", "dependentSchemas"}
)
_OF_A_DOCUMENT = ("$defs", "definitions", "$id", "$schema")
_MAY_ADD_KEYS = frozenset(
    {"additionalProperties", "patternProperties", "unevaluatedProperties", "minProperties", "propertyNames"}
    | {"$ref", "if", "allOf", "anyOf", "oneOf", "dependencies", "dependentRequired", "dependentSchemas"}
)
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


def lists_all_keys(schema: JsonObject) -> bool:
    """Whether an object has `properties`, and nothing to suggest that other keys are wanted."""
    listed = schema.get("properties")
    return (
        isinstance(listed, dict)
        and not _MAY_ADD_KEYS & schema.keys()
        and all(isinstance(key, str) and key in listed for key in as_list(schema.get("required")))
    )


def violation(schema: JsonObject, value: Any) -> str | None:
    """Why the value is not valid, or None if it is. A schema that cannot be applied admits nothing.

    The reason names the place and the keyword. It may be logged, so it never quotes the value.
    """
    from streamkit.core.validation import first_error

    try:
        error = first_error(schema, value)
    except Exception as failure:  # A malformed schema makes jsonschema raise almost anything.
        return f"the schema cannot be applied: {str(failure)[:_MAX_QUOTED]}"
    if error is None:
        return None
    wanted = repr(error.validator_value if error.validator else False)[:_MAX_QUOTED]
    return f"{error.json_path[:_MAX_QUOTED]} fails {error.validator or 'its schema'!r}: {wanted}"


def matches(pattern: str, text: str) -> bool:
    """Whether a regex matches the whole text."""
    from streamkit.core.validation import matches_whole

    return matches_whole(pattern, text)
