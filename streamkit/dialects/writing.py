"""Spells calls and whole turns as a model would."""

import json
import re
from collections.abc import Iterable
from typing import Any

from streamkit.core.dialect import (
    Arguments,
    CallDialect,
    Dialect,
    JsonArguments,
    LiteralArguments,
    ReasoningDialect,
    TagArguments,
    fill_holes,
)
from streamkit.core.request import Call
from streamkit.dialects.ids import conforming_id

_TYPE_NAMES = {str: "string", bool: "boolean", int: "number", float: "number", dict: "object", list: "array"}


def write_calls(dialect: CallDialect, calls: Iterable[Call]) -> str:
    """The canonical text of some calls. Raises `ValueError` unless their arguments are JSON objects."""
    written = [
        fill_holes(
            dialect.call,
            name=call.name,
            id=conforming_id(dialect, call.id, call.name, position),
            index=str(dialect.first_index + position),
            arguments=write_arguments(dialect.arguments, json.loads(call.arguments or "{}")),
        )
        for position, call in enumerate(calls)
    ]
    return dialect.open + dialect.separator.join(written) + dialect.close if written else ""


def write_turn(dialect: Dialect, text: str = "", *, reasoning: str = "", calls: Iterable[Call] = ()) -> str:
    """A whole turn, from the opening of its reasoning. Parts that the dialect lacks are left out."""
    frame = dialect.reasoning or ReasoningDialect()
    section = write_calls(dialect.calls, calls) if dialect.calls else ""
    content_close = frame.content_close or (frame.close if frame.restart and section else "")
    parts = (
        reasoning and frame.close and frame.open + reasoning + frame.close,
        text and frame.content_open + text + content_close,
        section,
    )
    return frame.restart.join(filter(None, parts)) + frame.end


def write_arguments(style: Arguments, arguments: Any) -> str:
    """What fills a call's `{arguments}`."""
    if not isinstance(arguments, dict):
        raise ValueError("the arguments of a call must be a JSON object")
    match style:
        case JsonArguments(compact):
            return json.dumps(arguments, ensure_ascii=False, separators=(",", ":") if compact else None)
        case TagArguments():
            return _elements(style, arguments.items())
        case LiteralArguments(assign, separator):
            return separator.join(
                literal_key(style, key) + assign + literal_text(style, v) for key, v in arguments.items()
            )


def _elements(style: TagArguments, members: Iterable[tuple[str, Any]]) -> str:
    return style.separator.join(
        fill_holes(style.argument, key=key, type=_type_word(style, value), value=element_text(style, value))
        for key, value in members
    )


def json_type(value: Any) -> str:
    return _TYPE_NAMES.get(type(value), "null")


def _type_word(style: TagArguments, value: Any) -> str:
    return style.string_type if isinstance(value, str) else style.other_type or json_type(value)


def element_text(style: TagArguments, value: Any) -> str:
    if isinstance(value, str) and not style.quoted:
        return value.join(style.verbatim) if style.verbatim and re.search("[<&\n]", value) else value
    if style.item and isinstance(value, dict):
        return _elements(style, value.items())
    if style.item and isinstance(value, list):
        return _elements(style, ((style.item, member) for member in value))
    if style.python and (value is None or isinstance(value, bool)):
        return str(value)
    return json.dumps(value, ensure_ascii=False)


def literal_key(style: LiteralArguments, key: str) -> str:
    return key if re.fullmatch(r"[\w.$-]+", key) else literal_text(style, key)


def literal_text(style: LiteralArguments, value: Any) -> str:
    match value:
        case str() if style.quote in ("'", '"'):
            escaped = json.dumps(value, ensure_ascii=False)
            return (
                escaped
                if style.quote == '"'
                else "'" + escaped[1:-1].replace('\\"', '"').replace("'", "\\'") + "'"
            )
        case str():
            return style.quote + value + style.quote
        case list():
            return "[" + style.separator.join(literal_text(style, member) for member in value) + "]"
        case dict():
            pairs = (
                (literal_text(style, key) + ": " if style.python else literal_key(style, key) + ":")
                + literal_text(style, member)
                for key, member in value.items()
            )
            return "{" + style.separator.join(pairs) + "}"
        case _:
            return str(value) if style.python else json.dumps(value)
