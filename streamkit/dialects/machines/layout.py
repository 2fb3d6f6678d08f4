"""Works out, once per dialect, what its description means for a parser."""

import json
import re
from functools import cached_property, lru_cache
from typing import NamedTuple

from streamkit.core.dialect import (
    CallDialect,
    LiteralArguments,
    TagArguments,
    fill_holes,
    split_holes,
    with_variants,
)
from streamkit.core.markers import Markers
from streamkit.dialects.machines.json_arguments import JsonReader
from streamkit.dialects.machines.literal_arguments import LiteralReader
from streamkit.dialects.machines.phrases import Phrases, any_of, first_piece, pieces, tags
from streamkit.dialects.machines.scanner import after_newlines
from streamkit.dialects.machines.tag_arguments import TagReader


class Envelope(NamedTuple):
    """A JSON object that holds a call's name and arguments."""

    before: str
    after: str
    name_key: str
    arguments_keys: frozenset[str]
    other_keys: frozenset[str]


class Spelling:
    """One way to write calls: a dialect or one of its variants."""

    def __init__(self, dialect: CallDialect, layout: "Layout") -> None:
        self.dialect = dialect
        self._layout = layout
        self.envelope = _envelope(dialect.call)
        if self.envelope:
            self.head, self.tail = self.envelope.before + " {", self.envelope.after
        else:
            head, _, self.tail = dialect.call.partition("{arguments}")
            self.head = head.rstrip()
        self.marked = dialect.marked or "<" in self.head

    @cached_property
    def next_head(self) -> Phrases["Spelling"]:
        return Phrases([(self.head, self)])

    @cached_property
    def proof(self) -> Phrases[str] | None:
        """What must follow a head that leaves in doubt where the name ends, or that it is a tool's."""
        if isinstance(self.dialect.arguments, LiteralArguments):
            return None
        if isinstance(style := self.dialect.arguments, TagArguments):
            return any_of(first_piece(style.argument), first_piece(self.tail))
        return any_of("{", first_piece(self.tail))

    @cached_property
    def reader(self) -> JsonReader | TagReader | LiteralReader:
        dialect, closers = self.dialect, self._layout.closers
        if isinstance(dialect.arguments, TagArguments):
            next_calls = (self.head, dialect.separator + self.head)
            return TagReader(dialect.arguments, self.tail, [first_piece(self.tail), *closers, *next_calls])
        if isinstance(dialect.arguments, LiteralArguments):
            return LiteralReader(dialect.arguments, closers)
        return self._layout.json


class Layout:
    def __init__(self, dialect: CallDialect, frame_ends: tuple[str, ...]) -> None:
        self.spellings = [Spelling(each, self) for each in with_variants(dialect)]
        self.heads = Phrases((each.dialect.open + each.head, each) for each in self.spellings)
        self.framing = tuple(marker for each in with_variants(dialect) for marker in each.framing)
        endings = (text for s in self.spellings for text in (s.tail, s.dialect.separator, s.dialect.close))
        self.closers = list(dict.fromkeys([*tags(*endings), *frame_ends]))
        self.any_closer = any_of(*self.closers)
        openers = [s.dialect.opener for s in self.spellings if s.dialect.marked]
        # One such as " to=" only continues a message's header.
        self.triggers = {first_piece(opener) for opener in openers if not re.match(r" \w+=", opener)}
        """Text at which a call may begin in the middle of prose."""
        self.separators = {
            tag for s in self.spellings if not s.dialect.opener for tag in tags(s.dialect.separator)
        }
        """Text after which one may begin, where calls open with their name."""
        self.in_prose = Markers([*after_newlines(self.triggers), *self.closers, *self.framing])

    @cached_property
    def json(self) -> JsonReader:
        return JsonReader(self.closers, tags(*self.triggers))


@lru_cache(maxsize=256)
def layout_of(dialect: CallDialect, frame_ends: tuple[str, ...] = ()) -> Layout:
    """`frame_ends` are the markers that end a message in a channel format."""
    return Layout(dialect, frame_ends)


@lru_cache(maxsize=1024)
def closing_steps(text: str) -> tuple[tuple[str, Phrases[str]], ...]:
    """Closing text as pieces, any of which a model may forget."""
    parts = [text] if len(split_holes(text)) > 1 else pieces(text)
    return tuple((part, any_of(part)) for part in parts)


def _envelope(call: str) -> Envelope | None:
    marked = fill_holes(call.replace('"{arguments}"', "{arguments}"), arguments='"{arguments}"')
    marked = re.sub(r"(:\s*)\{index\}", r'\1"{index}"', marked)
    for start in re.finditer(r'\{\s*"', marked):
        try:
            members, end = json.JSONDecoder().raw_decode(marked, start.start())
        except ValueError:
            continue
        keys = {value: key for key, value in members.items() if isinstance(value, str)}
        if "{name}" in keys and "{arguments}" in keys:
            arguments_keys = frozenset({keys["{arguments}"], "arguments", "parameters"})
            other_keys = frozenset({*members, "id", "type"})
            return Envelope(marked[: start.start()], marked[end:], keys["{name}"], arguments_keys, other_keys)
    return None
