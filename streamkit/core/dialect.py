"""Descriptions of how a model spells reasoning and tool calls.

A description is the model's own text with holes, such as `<function={name}>{arguments}</function>`.
Only the holes named below are special; other braces are literal and are never doubled. It holds one
canonical spelling, whitespace included, which grammars enforce and the writer produces. Parsers
ignore whitespace between tags and also accept the `variants`.
"""

import re
from typing import Literal, TypeVar

from streamkit.core.value import Value

_HOLE = re.compile(r"(\{(?:name|id|index|arguments|key|type|value)\})")


def split_holes(spelling: str) -> list[str]:
    """Literal text at even positions, and holes such as `{name}` at odd ones."""
    return _HOLE.split(spelling)


def fill_holes(spelling: str, **values: str) -> str:
    """Fill in the holes that are given, and leave the others."""
    return _HOLE.sub(lambda hole: values.get(hole[0][1:-1], hole[0]), spelling)


class _Description(Value, frozen=True, forbid_unknown_fields=True):
    pass


class JsonArguments(_Description, frozen=True, tag="json", tag_field="kind"):
    """One JSON object, braces included."""

    compact: bool = False
    """No space after commas and colons."""


class TagArguments(_Description, frozen=True, tag="tags", tag_field="kind"):
    """One element per argument. Strings are written raw, and other values as JSON."""

    argument: str
    """Holes: `{key}`, `{value}` and perhaps `{type}`. The key may come again after the value."""
    separator: str = ""
    string_type: str = "string"
    """What `{type}` is for a string."""
    other_type: str = ""
    """What `{type}` is for any other value. If empty: number, boolean, object, array or null."""
    python: bool = False
    """Whole values are `True`, `False` and `None`."""
    quoted: bool = False
    """Strings are JSON too."""
    item: str = ""
    """If set, objects and arrays nest as elements, and this is the key of an array's members."""
    verbatim: tuple[str, str] | None = None
    """Marks that may enclose an awkward string, as CDATA does."""

    def __post_init__(self) -> None:
        before, value, after = self.argument.partition("{value}")
        if not (value and "{key}" in before and after.strip()):
            raise ValueError("argument needs {key}, then {value}, then closing text")


class LiteralArguments(_Description, frozen=True, tag="literals", tag_field="kind"):
    """Bare keys with Python's or Gemma's literals. The brackets around them belong to the call."""

    assign: str = "="
    separator: str = ", "
    quote: str = '"'
    """`"` and `'` take backslash escapes. Any other quote encloses raw text."""
    python: bool = True
    """`True`, `False`, `None` and `{"key": 1}`, rather than `true`, `false`, `null` and `{key:1}`."""


Arguments = JsonArguments | TagArguments | LiteralArguments


class CallDialect(_Description, frozen=True):
    """Calls are written as `open`, each `call` with `separator` between, and `close`."""

    name: str = "custom"
    call: str = ""
    """Holes: `{name}` (perhaps twice), `{arguments}`, and perhaps `{id}` or `{index}`.

    If they lie in a JSON object, its keys are read in any order.
    """
    arguments: Arguments = JsonArguments()
    open: str = ""
    separator: str = ""
    close: str = ""
    parallel: bool = True
    """Whether the model can write several calls in a turn."""
    first_index: int = 0
    ids: Literal["opaque", "mistral", "kimi"] = "opaque"
    """Nine letters or digits for mistral, and `functions.NAME:N` for kimi."""
    framing: tuple[str, ...] = ()
    """Markers that mean nothing and are removed from the content around calls."""
    variants: tuple["CallDialect", ...] = ()

    def __post_init__(self) -> None:
        if "{name}" not in self.call or self.call.count("{arguments}") != 1:
            raise ValueError("call needs {name} and one {arguments}")
        if "{name}" not in self.call.partition("{arguments}")[0] and ': "{name}"' not in self.call.replace(
            '":"', '": "'
        ):
            raise ValueError("outside a JSON object, {name} must come before {arguments}")

    @property
    def opener(self) -> str:
        """The text before the first hole, with which calls begin."""
        return self.open + split_holes(self.call)[0]

    @property
    def marked(self) -> bool:
        """Whether a marker announces calls. If not, they must start the answer and name a known tool."""
        before_json = re.split(r'\{\s*"', self.opener)[0]
        return any(each.isalpha() or not each.isascii() for each in before_json.replace("```json", ""))


class ReasoningDialect(_Description, frozen=True):
    """The frame of a turn, in which each of the three parts may be missing:

        open REASONING close restart   content_open CONTENT content_close restart   CALLS   end

    A model that frames its answers but never reasons has an empty `open` and `close`.
    """

    name: str = "custom"
    open: str = ""
    close: str = ""
    starts_open: bool = False
    """The prompt always writes `open`. For use where streamkit does not see the prompt."""
    closed_by_calls: bool = False
    """The model leaves out `close` when calls follow."""
    content_open: str = ""
    content_close: str = ""
    restart: str = ""
    """In channel formats, what begins each message after the first. It is not written after the last."""
    end: str = ""
    """Closes the turn, before the token that stops generation."""
    variants: tuple["ReasoningDialect", ...] = ()

    def __post_init__(self) -> None:
        if self.open and not self.close.strip():
            raise ValueError("open needs a close")

    @property
    def has_channels(self) -> bool:
        """Whether a turn is a series of messages, each with a header and a closing marker."""
        return bool(self.restart.strip() and (self.close or self.content_close))


Half = TypeVar("Half", CallDialect, ReasoningDialect)


def with_variants(dialect: Half) -> list[Half]:
    """Every spelling that parsers accept, the canonical one first."""
    spellings = [dialect]
    for variant in dialect.variants:
        spellings += with_variants(variant)
    return spellings


class Dialect(_Description, frozen=True):
    """What the parsers look for. A missing half is not parsed."""

    calls: CallDialect | None = None
    reasoning: ReasoningDialect | None = None
