"""Follows `$ref`s within one schema, and takes parts out of it without breaking them."""

from typing import Any
from urllib.parse import unquote

from streamkit.core.schemas import rewritten
from streamkit.core.value import JsonObject

_OF_A_DOCUMENT = ("$defs", "definitions", "$id", "$schema")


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
