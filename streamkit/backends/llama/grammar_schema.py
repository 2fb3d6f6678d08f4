"""Turns a client's JSON Schema into one that llguidance compiles.

It skips the keywords that it lacks. Where it can, this module says the same in keywords that it has;
whatever is left is caught by the check of the finished output.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from streamkit.backends.llama.grammar_lark import fault_in
from streamkit.core.errors import RequestError
from streamkit.core.schemas import as_dict, as_list, detached, lists_all_keys, rewritten
from streamkit.core.value import JsonObject

_MOST_CONDITIONS = 5
"""In one object. Each can double the size of its grammar."""
_MOST_OPTIONAL = 4000
"""The time for which llguidance holds the GIL grows with their square."""
_HARMLESS = frozenset({"required", "type", "title", "description", "$comment"})
_COMBINATORS = ("allOf", "anyOf", "oneOf")
_LAYERING = frozenset({"allOf", "if", "dependencies", "dependentSchemas", "contains", "patternProperties"})
_LONG = 1000
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_VAST = 10**18
_PATTERN_PART = re.compile(r"\\.|\[\^?(?:\\.|[^\]\\])*\]|\(\?<?!|\{\d+(?:,\d*)?\}|.", re.DOTALL)


def approximations(schema: JsonObject) -> Iterator[JsonObject]:
    """The closest first. A caller takes the first that compiles."""
    if not _is_layered(schema):
        schema = rewritten(schema, _closed)
    yield rewritten(schema, _restated)
    mended = rewritten(detached(schema, schema), _mended)
    yield rewritten(mended, _restated)
    yield mended
    yield rewritten(mended, _coarse)


def _is_layered(schema: JsonObject) -> bool:
    """Whether several subschemas may describe one object, each listing only some of its keys."""
    found = []

    def note(node: JsonObject) -> JsonObject:
        beside_keys = node.keys() & {"properties", "required", "items", "additionalProperties"}
        ways = sum(keyword in node for keyword in ("$ref", "anyOf", "oneOf"))
        found.append(ways + bool(beside_keys) > 1 or bool(node.keys() & _LAYERING))
        return node

    rewritten(schema, note)
    return any(found)


def _closed(node: JsonObject) -> JsonObject:
    """Left open, an object invites a model to make up keys until its tokens run out."""
    return node | {"additionalProperties": False} if node.get("properties") and lists_all_keys(node) else node


def _restated(node: JsonObject) -> JsonObject:
    if len(branches := as_list(node.get("oneOf"))) in range(2, _MOST_CONDITIONS + 1):
        node["oneOf"] = [_exclusive(branch, branches) for branch in branches]
    if conditions := list(_conditions(node))[:_MOST_CONDITIONS]:
        node["allOf"] = [*as_list(node.pop("allOf", None)), *conditions]
    if node.get("unevaluatedProperties") is False and not node.keys() & {*_COMBINATORS, "$ref", "if"}:
        node.setdefault("additionalProperties", False)
    names = as_dict(node.get("propertyNames"))
    if isinstance(names.get("pattern"), str) and not node.keys() & {"properties", "patternProperties"}:
        node["patternProperties"] = {names["pattern"]: node.get("additionalProperties", True)}
        node["additionalProperties"] = False
    elif (keys := _values(names)) and not node.keys() & {"properties", "patternProperties"}:
        node["properties"] = dict.fromkeys(map(str, keys), node.get("additionalProperties", True))
        node["additionalProperties"] = False
    if len(optional := _optional_keys(node)) > _MOST_OPTIONAL:
        raise RequestError(f"an object in a schema may have at most {_MOST_OPTIONAL} optional properties")
    if optional:
        node.pop("minProperties", None)  # llguidance counts only required keys, and finds too few.
    if node.get("uniqueItems") is True and (values := as_list(as_dict(node.get("items")).get("enum"))):
        node.setdefault("maxItems", len(values))
    return node


def _conditions(node: JsonObject) -> Iterator[JsonObject]:
    for keyword in ("dependencies", "dependentRequired", "dependentSchemas"):
        for key, needs in as_dict(node.get(keyword)).items():
            met = {"required": needs} if isinstance(needs, list) else needs
            yield {"anyOf": [_without([key]), {"allOf": [{"required": [key]}, met]}]}
    if (keys := _only_required(node.get("not"))) is not None:
        yield _without(keys)
    elif node.get("not") in ({}, True):  # Zod's way to say "undefined".
        yield _without([])
    if node.get("minProperties") == len(as_list(node.get("required"))) + 1 and (keys := _optional_keys(node)):
        yield {"anyOf": [{"required": [key]} for key in keys]}
    for rule in (node, *map(as_dict, as_list(node.get("allOf")))):
        if (unmet := _negation(as_dict(rule.get("if")), node)) is not None:
            met = {"allOf": [rule["if"], rule.get("then", True)]}
            yield {"anyOf": [met, {"allOf": [unmet, rule.get("else", True)]}]}


def _optional_keys(node: JsonObject) -> list[str]:
    required = set(map(str, as_list(node.get("required"))))
    return [key for key in as_dict(node.get("properties")) if key not in required]


def _exclusive(branch: Any, branches: list[Any]) -> Any:
    """A branch of `oneOf` that cannot also match those which differ only in the keys that they need."""
    own = as_list(as_dict(branch).get("required"))
    rivals = filter(None, (_only_required(other) for other in branches if other is not branch))
    unmet = [_without([key for key in keys if key not in own]) for keys in rivals]
    return {**branch, "allOf": [*as_list(branch.get("allOf")), *unmet]} if unmet and own else branch


def _only_required(schema: Any) -> list[Any] | None:
    schema = as_dict(schema)
    return (as_list(schema.get("required")) or None) if schema.keys() <= _HARMLESS else None


def _without(keys: list[Any]) -> JsonObject:
    """At least one of the keys is missing."""
    return {"anyOf": [{"properties": {str(key): False}} for key in keys] or [False]}


def _negation(condition: JsonObject, parent: JsonObject) -> JsonObject | None:
    """The opposite of a test for keys and for members of an enum. None for any other test."""
    if not condition or not condition.keys() <= {*_HARMLESS, "properties"}:
        return None
    ways = [_without(as_list(condition.get("required")))]
    for key, test in as_dict(condition.get("properties")).items():
        tested, possible = _values(test), _values(as_dict(parent.get("properties")).get(key))
        if not (tested and possible):
            return None
        if rest := [value for value in possible if value not in tested]:
            ways.append({"properties": {key: {"enum": rest}}, "required": [key]})
    return {"anyOf": ways}


def _values(schema: Any) -> list[Any]:
    schema = as_dict(schema)
    if "const" in schema:
        return [schema["const"]]
    return as_list(schema.get("enum")) or ([True, False] if schema.get("type") == "boolean" else [])


def _mended(node: JsonObject) -> JsonObject:
    """Without the forms that llguidance refuses outright."""
    if "$ref" in node:
        return {key: node[key] for key in ("$ref", "$defs") if key in node}
    for keyword in ("$id", "id", "$schema"):
        node.pop(keyword, None)
    for keyword in _BOUNDS:
        if isinstance(node.get(keyword), int | float) and abs(node[keyword]) >= _VAST:
            del node[keyword]
    if isinstance(pattern := node.get("pattern"), str):
        node["pattern"] = _plain_regex(pattern)
    if patterns := as_dict(node.get("patternProperties")):
        # They must not overlap, and one cannot.
        either = "|".join(map(_plain_regex, patterns))
        node["patternProperties"] = {either: {"anyOf": list(patterns.values())}}
        if fault_in(f"start: %json {json.dumps({'patternProperties': {either: True}})}"):
            del node["patternProperties"]
            node["additionalProperties"] = {"anyOf": list(patterns.values())}
    return node


def _coarse(node: JsonObject) -> JsonObject:
    """For schemas that are too large once their combinators and counts are multiplied out."""
    if "properties" in node:
        node = {key: value for key, value in node.items() if key not in _COMBINATORS}
    if "allOf" in node:
        node["allOf"] = as_list(node["allOf"])[:1]
    for keyword in ("maxLength", "maxItems"):
        if isinstance(node.get(keyword), int | float) and node[keyword] > _LONG:
            del node[keyword]
    for keyword in ("multipleOf", "minProperties", "maxProperties"):
        node.pop(keyword, None)
    return node


def _plain_regex(pattern: str) -> str:
    """Without word boundaries and negative lookarounds, which rule out little, and with braces escaped."""
    kept, depth = [], 0
    for part in _PATTERN_PART.findall(pattern):
        if depth or part in ("(?!", "(?<!"):
            depth += part.startswith("(") - (part == ")")
        elif part in ("{", "}") and "\\p{" not in pattern:
            kept.append("\\" + part)
        elif part.startswith("[") and len(part) > 1:
            kept.append("[" + re.sub(r"\\.|(\[)", lambda m: "\\[" if m[1] else m[0], part[1:]))
        elif part not in ("\\b", "\\B"):
            kept.append(part)
    return "".join(kept)
