"""Reads a tool's schema, for spellings that are not JSON and so cannot leave it to the backend."""

from dataclasses import dataclass
from typing import Any

from streamkit.core.constraint import FreeText, Json
from streamkit.core.errors import RequestError
from streamkit.core.request import Tool
from streamkit.core.schemas import as_dict, as_list, detached, lists_all_keys, target
from streamkit.core.value import JsonObject
from streamkit.dialects.writing import json_type

ALL_TYPES = ("string", "number", "boolean", "null", "object", "array")
ANNOTATIONS = ("title", "description", "default", "examples", "$comment")
_MOST_BRANCHES = 16
_MOST_DEPTH = 3
_MOST_NESTED_VALUES = 100


def arguments_schema(tool: Tool, demanded: bool) -> JsonObject:
    """The tool's schema, narrowed to an object and, unless it says otherwise, to the keys that it lists."""
    schema = tool.parameters or {"properties": {}}
    if "object" not in as_list(schema.get("type", "object")):
        if demanded:
            message = f"the parameters of {tool.name!r} cannot be enforced: their 'type' must be 'object'"
            raise RequestError(message, param="tools")
        return {"type": "object"}
    return {**schema, "type": "object"} | ({"additionalProperties": False} if lists_all_keys(schema) else {})


@dataclass
class _Source:
    root: JsonObject
    name: str
    demanded: bool
    values_left: int = _MOST_NESTED_VALUES


@dataclass(frozen=True)
class Shape:
    """One place in a tool's schema."""

    schema: JsonObject
    source: _Source
    depth: int = 0

    @classmethod
    def of(cls, tool: Tool, demanded: bool) -> "Shape":
        schema = arguments_schema(tool, demanded)
        return cls(schema, _Source(schema, tool.name, demanded))

    def json(self, *, compact: bool = False) -> Json:
        root, name, demanded = self.source.root, self.source.name, self.source.demanded
        # Without their annotations most values have the same few schemas, which are compiled once.
        bare = {keyword: value for keyword, value in self.schema.items() if keyword not in ANNOTATIONS}
        schema = root if self.schema is root else detached(root, bare)
        return Json(schema, name, demanded=demanded, compact=compact)

    def alternatives(self) -> list["Shape"]:
        """Shapes with one `type` each, or with one `const`, that together cover this one."""
        found: list[JsonObject] = []
        waiting = [self.schema]
        for _ in range(_MOST_BRANCHES):
            if waiting:
                schema = waiting.pop(0)
                waiting += (branches := self._branches(schema))
                found += [] if branches else _by_type(schema)
        found += _by_type({}) if waiting else []
        return [Shape(schema, self.source, self.depth) for schema in found]

    @property
    def type(self) -> str:
        return str(self.schema["type"])

    def may_unfold(self) -> bool:
        """Whether to spell out a container's members. Recursive and vast schemas must stop somewhere."""
        self.source.values_left -= 1 + len(as_dict(self.schema.get("properties")))
        return self.depth < _MOST_DEPTH and self.source.values_left > 0

    def properties(self) -> tuple[dict[str, "Shape"], dict[str, "Shape"]]:
        """The required ones, and the others."""
        declared = as_dict(self.schema.get("properties"))
        needed = dict.fromkeys(key for key in as_list(self.schema.get("required")) if isinstance(key, str))
        shapes = {key: self._inner(s) for key, s in (needed | declared).items() if s is not False}
        keys = [key for key in declared | needed if key in shapes]
        return {k: shapes[k] for k in keys if k in needed}, {k: shapes[k] for k in keys if k not in needed}

    def unlisted(self) -> "Shape | None":
        """The shape of properties that the schema does not name, if it expects any."""
        extra = self.schema.get("additionalProperties")
        if "patternProperties" in self.schema:
            return self._inner({})
        closed = extra is False or (self.schema.get("properties") and lists_all_keys(self.schema))
        return None if closed else self._inner(extra)

    def items(self) -> tuple["Shape", int, int | None]:
        """Their shape, and how few and how many there may be."""
        items = None if "prefixItems" in self.schema else self.schema.get("items")
        return self._inner(items), *self._bounds("minItems", "maxItems")

    def raw_text(self, until: str, excluding: tuple[str, ...] = ()) -> FreeText:
        """This string with no quotes or escapes."""
        least, most = self._bounds("minLength", "maxLength")
        matching = [f"(?s:.){{{least},{'' if most is None else most}}}"] if least or most is not None else []
        if isinstance(pattern := self.schema.get("pattern"), str):
            before = "" if pattern.startswith("^") else "(?s:.*)"
            after = "" if pattern.endswith("$") else "(?s:.*)"
            matching.append(f"{before}(?:{pattern.removeprefix('^').removesuffix('$')}){after}")
        return FreeText(excluding, until=until, matching=tuple(matching))

    def _bounds(self, lower: str, upper: str) -> tuple[int, int | None]:
        least, most = (n if type(n) is int and n >= 0 else None for n in map(self.schema.get, (lower, upper)))
        return least or 0, None if most is None else max(most, least or 0)

    def _inner(self, schema: Any) -> "Shape":
        return Shape(as_dict(schema), self.source, self.depth + 1)

    def _branches(self, schema: JsonObject) -> list[JsonObject]:
        """The schema with one `$ref` or combinator merged into it. Empty if it has none."""
        for keyword in ("$ref", "allOf", "anyOf", "oneOf"):
            if keyword not in schema:
                continue
            rest = {key: value for key, value in schema.items() if key != keyword}
            if keyword == "$ref":
                return [_merged(rest, self._followed(schema[keyword]))]
            parts = [as_dict(part) for part in as_list(schema[keyword])]
            if keyword == "allOf" and parts[1:]:
                return [_merged(rest | {"allOf": parts[1:]}, parts[0])]
            return [_merged(rest, part) for part in parts] or [rest]
        return []

    def _followed(self, reference: Any) -> JsonObject:
        found = target(self.source.root, reference)
        if found is None and self.source.demanded:
            message = f"'$ref' {reference!r} does not point into it"
            raise RequestError(
                f"the schema of {self.source.name!r} cannot be enforced: {message}", param="tools"
            )
        return as_dict(found)


def _merged(first: JsonObject, second: JsonObject) -> JsonObject:
    merged = first | second
    if "properties" in first:
        merged["properties"] = as_dict(first["properties"]) | as_dict(second.get("properties"))
    if "required" in first:
        merged["required"] = as_list(first["required"]) + as_list(second.get("required"))
    return merged


def _by_type(schema: JsonObject) -> list[JsonObject]:
    if values := [schema["const"]] if "const" in schema else as_list(schema.get("enum")):
        return [{"const": value, "type": json_type(value)} for value in values]
    known = [name for name in as_list(schema.get("type")) if name in (*ALL_TYPES, "integer")]
    return [schema | {"type": name} for name in known or ALL_TYPES]
