"""The calls that a request allows, in one spelling of the model's dialect."""

import json
import re
from collections.abc import Callable

from streamkit.core.constraint import Choices, Json, Members, Pattern, Regex
from streamkit.core.dialect import Arguments, CallDialect, JsonArguments, TagArguments, split_holes
from streamkit.core.request import Request, Tool
from streamkit.core.schemas import detached
from streamkit.core.value import JsonObject
from streamkit.dialects.grammars.building import escaped, filled, one_of, repeat, series
from streamkit.dialects.grammars.literals import pairs
from streamkit.dialects.grammars.shapes import ANNOTATIONS, Shape, arguments_schema
from streamkit.dialects.grammars.tags import elements

_MOST_SPELLINGS = 8
"""Each spelling repeats every tool, and dialects list the likely ones first."""
_MOST_PERMUTED = 64
_CALL_TAG = re.compile(r".*?(?:tool|call|function|action|python)[^<>\[\]\n]*[>\]]", re.IGNORECASE)
_INDEX = Regex("[0-9]{1,4}")
_MISTRAL_ID = Regex("[A-Za-z0-9]{9}")
_ANY_ID = Regex(r"[\w.:-]{1,64}")
_PLAIN_OBJECT = frozenset(
    {
        "type",
        "properties",
        "required",
        "additionalProperties",
        "$defs",
        "definitions",
        "$schema",
        *ANNOTATIONS,
    }
)
LEADING_SPACE = r"[ \n]{0,4}"


def spellings(dialect: CallDialect, *, in_prose: bool) -> list[CallDialect]:
    """The canonical one and its variants, except those that prose or a code block could be taken for."""
    variants = (v for v in dialect.variants if not in_prose or re.match(r"\s*[<\[]|.*<\|", v.opener))
    return [dialect, *variants][:_MOST_SPELLINGS]


def trigger(spelling: CallDialect) -> str:
    """The marker that commits the model to a call."""
    tag = _CALL_TAG.match(opener := spelling.opener.lstrip())
    return tag[0] if tag else opener


class Calls:
    def __init__(self, request: Request, dialect: CallDialect) -> None:
        self.dialect = dialect
        self.several = (
            request.parallel_tool_calls and dialect.parallel and request.tool_choice.mode != "named"
        )
        self._tools = request.callable_tools
        self._forced = request.tool_choice.forced
        self._arguments: dict[tuple[Arguments, str], Pattern] = {}

    def whole(self, spelling: CallDialect) -> Pattern:
        return self._section(spelling, series(spelling.opener, self._call(spelling)))

    def after_trigger(self, spelling: CallDialect) -> Pattern:
        rest = spelling.opener.lstrip().removeprefix(trigger(spelling))
        first = series(rest, self._call(spelling))
        # With nothing around them, each call is found by its own trigger.
        return self._section(spelling, first) if spelling.open or spelling.close else first

    def unmarked(self, spelling: CallDialect) -> Pattern:
        """For where free text may stand instead. It starts with one of the `heads`, matched as a whole."""

        def first(tool: Tool) -> Pattern:
            rest = "".join(split_holes(spelling.call)[2:])
            head = Regex(LEADING_SPACE + escaped(head_of(spelling, tool)))
            return series(head, self._filled(spelling, rest[1:], tool))

        return self._section(spelling, self._any_tool(first))

    def _section(self, spelling: CallDialect, first: Pattern) -> Pattern:
        if not self.several:
            return series(first, spelling.close)
        another = series(spelling.separator + split_holes(spelling.call)[0], self._call(spelling))
        return series(first, repeat(another), spelling.close)

    def _call(self, spelling: CallDialect) -> Pattern:
        """From its first hole on."""
        rest = "".join(split_holes(spelling.call)[1:])
        return self._any_tool(lambda tool: self._filled(spelling, rest, tool))

    def _any_tool(self, write: Callable[[Tool], Pattern]) -> Pattern:
        return one_of(map(write, self._tools))

    def _filled(self, spelling: CallDialect, text: str, tool: Tool) -> Pattern:
        key = spelling.arguments, tool.name
        if key not in self._arguments:
            self._arguments[key] = _arguments(spelling.arguments, Shape.of(tool, self._forced or tool.strict))
        id = _MISTRAL_ID if self.dialect.ids == "mistral" else _ANY_ID
        return filled(text, name=Choices((tool.name,)), arguments=self._arguments[key], id=id, index=_INDEX)


def head_of(spelling: CallDialect, tool: Tool) -> str:
    """As much of a call with no marker as it takes to tell it from an answer."""
    return spelling.opener.lstrip() + tool.name + split_holes(spelling.call)[2][:1]


def _arguments(style: Arguments, shape: Shape) -> Pattern:
    if isinstance(style, JsonArguments):
        return _json_object(shape, style.compact)
    objects = [a for a in shape.alternatives() if a.type == "object" and "const" not in a.schema] or [shape]
    return one_of(elements(style, o) if isinstance(style, TagArguments) else pairs(style, o) for o in objects)


def _json_object(shape: Shape, compact: bool) -> Pattern:
    """A schema's grammar fixes the order of keys, so a model would lose an optional one that it put off."""
    if not shape.schema.keys() <= _PLAIN_OBJECT or shape.unlisted():
        return shape.json(compact=compact)
    required, others = shape.properties()
    if not others or not 1 < len(required) + len(others) <= _MOST_PERMUTED:
        return shape.json(compact=compact)
    space = "" if compact else " "

    def member(key: str, value: Shape) -> Pattern:
        return series(
            Choices((json.dumps(key, ensure_ascii=False),)), ":" + space, value.json(compact=compact)
        )

    groups = (tuple(map(member, group, group.values())) for group in (required, others))
    return series("{", Members(next(groups), next(groups), "," + space), "}")


def bare_calls(request: Request) -> Json:
    """With no dialect: a named tool's arguments, or an array of calls, as one schema."""
    tools = request.callable_tools
    if request.tool_choice.mode == "named":
        return Json(arguments_schema(tools[0], demanded=True), tools[0].name)
    definitions: JsonObject = {}
    calls = []
    for position, tool in enumerate(tools):
        root = arguments_schema(tool, demanded=True)
        parameters = detached(root, root, f"tool{position}_")
        definitions |= parameters.pop("$defs", {})
        properties = {"name": {"type": "string", "enum": [tool.name]}, "parameters": parameters}
        calls.append(
            {
                "type": "object",
                "properties": properties,
                "required": [*properties],
                "additionalProperties": False,
            }
        )
    schema: JsonObject = {"type": "array", "items": {"anyOf": calls}, "minItems": 1}
    if not request.parallel_tool_calls:
        schema["maxItems"] = 1
    return Json(schema | ({"$defs": definitions} if definitions else {}), "tools")
