"""Turns a client's JSON Schema into one that llguidance compiles."""

from streamkit.core.value import JsonObject

# With one way to space JSON, the grammar fixes whole runs of tokens and the model cannot pad.
_OPTIONS = {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False, "lenient": True}


def approximated(schema: JsonObject) -> JsonObject:
    return {**schema, "x-guidance": _OPTIONS}
