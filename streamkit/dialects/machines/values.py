"""Gives untyped text the type that its JSON Schema asks for."""

import ast
import json
import re
from collections.abc import Iterable
from functools import cached_property
from json.encoder import encode_basestring as quoted
from typing import Any

from streamkit.core.schemas import as_list, target
from streamkit.dialects.machines.scanner import HOLD_LIMIT, Sink

WORDS = {"true": "true", "True": "true", "false": "false", "False": "false", "null": "null", "None": "null"}
ANY_TYPE = frozenset({"string", "integer", "number", "boolean", "object", "array", "null"})

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", dict: "object", list: "array"}
_PROOF = 256
"""After this many characters of good JSON, a value that cannot be a string streams as written."""
_JSON_START = re.compile(
    r'\s*(?=[\[{"])(?:[\s\d\[\]{},:.+eE-]|"(?:[^"\\\n]|\\.)*+(?:"|\\?\Z)|true|false|null)*+[a-z]{0,4}'
)
_PYTHON_LIMIT = 32 * 1024  # Python's parser is slow enough to stall other requests on more.


class Shape:
    """What some schemas allow, through `anyOf`, `oneOf`, `allOf` and local `$ref`."""

    def __init__(self, root: Any, schemas: Iterable[Any]) -> None:
        self._root = root
        branches: dict[int, dict[str, Any]] = {}
        pending = list(schemas)
        while pending:
            schema = pending.pop()
            if isinstance(schema, dict) and id(schema) not in branches:
                branches[id(schema)] = schema
                pending += [part for key in ("anyOf", "oneOf", "allOf") for part in as_list(schema.get(key))]
                pending.append(target(root, schema.get("$ref")))
        self._branches = list(branches.values())

    @cached_property
    def types(self) -> frozenset[str]:
        names: list[Any] = []
        for schema in self._branches:
            values = [schema["const"]] if "const" in schema else as_list(schema.get("enum"))
            implied = ["object"] * ("properties" in schema) + ["array"] * ("items" in schema)
            names += as_list(schema.get("type")) or [_type_of(value) for value in values] or implied
            names += ["null"] * (schema.get("nullable") is True)
        return ANY_TYPE.intersection(map(str, names)) or ANY_TYPE

    def declares(self, key: str) -> bool:
        return any(_child(schema.get("properties"), key) is not None for schema in self._branches)

    def member(self, key: str) -> "Shape":
        schemas = (_child(s.get("properties"), key) or s.get("additionalProperties") for s in self._branches)
        return Shape(self._root, schemas)

    def item(self, position: int) -> "Shape":
        schemas = (_child(s.get("prefixItems"), str(position)) or s.get("items") for s in self._branches)
        return Shape(self._root, schemas)


class TypedValue:
    """Takes the text of one value and writes its JSON, holding it only while its type is in doubt."""

    def __init__(self, types: frozenset[str], sink: Sink, *, python: bool) -> None:
        self._types = types | {"integer"} if "number" in types else types
        self._sink = sink
        # "None" is a likely string: it is null only if the model spells null so, or no string fits.
        self._words = {w: j for w, j in WORDS.items() if w != "None" or python or "string" not in types}
        self._held: list[str] = []
        self._size = 0
        self._mode = "held"
        if types == {"string"}:
            self._stream("string")

    def add(self, text: str) -> None:
        if self._mode == "string":
            self._sink(quoted(text)[1:-1])
        elif self._mode == "json":
            self._sink(text)
        else:
            self._hold(text)

    def finish(self) -> None:
        if self._mode == "held":
            text = "".join(self._held)
            self._sink(self._converted(text.strip()) or quoted(text))
        elif self._mode == "string":
            self._sink('"')

    def cut_off(self) -> None:
        if self._mode == "held" and self._held:
            self._stream("string" if "string" in self._types else "json")

    def _hold(self, text: str) -> None:
        unproven = self._size < _PROOF
        self._held.append(text)
        self._size += len(text)
        if unproven and "string" in self._types:
            if not self._may_convert("".join(self._held)[:_PROOF].strip()):
                self._stream("string")
        elif unproven and self._size >= _PROOF and _JSON_START.fullmatch("".join(self._held)[:_PROOF]):
            self._stream("json")
        if self._mode == "held" and self._size > HOLD_LIMIT:
            self._stream("string")

    def _stream(self, mode: str) -> None:
        self._mode = mode
        if mode == "string":
            self._sink('"')
        if self._held:
            self.add("".join(self._held))
            self._held.clear()

    def _may_convert(self, start: str) -> bool:
        return (
            any(word.startswith(start) for word in self._words)
            or {"{": "object", "[": "array"}.get(start[0]) in self._types
            or ("integer" in self._types and not start.strip("0123456789+-.eE"))
        )

    def _converted(self, text: str) -> str | None:
        text = self._words.get(text, text)
        try:
            value = json.loads(text, parse_constant=int)  # NaN is not JSON, and not an int.
        except (ValueError, RecursionError):
            if not text.startswith(("{", "[")) or len(text) > _PYTHON_LIMIT:
                return None
            try:
                value = ast.literal_eval(text)
                text = json.dumps(value, allow_nan=False)
            except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError, OverflowError):
                return None
        fits = "string" not in self._types or _type_of(value) in self._types - {"string"}
        return text if fits else None


def _type_of(value: Any) -> str:
    return "null" if value is None else _TYPES.get(type(value), "array")


def _child(parent: Any, key: str) -> Any:
    if isinstance(parent, list):
        parent = {str(position): member for position, member in enumerate(parent)}
    return parent.get(key) if isinstance(parent, dict) else None
