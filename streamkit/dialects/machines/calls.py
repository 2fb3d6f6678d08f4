"""Finds tool calls in content."""

import re

from streamkit.core.constraint import Json
from streamkit.core.dialect import CallDialect
from streamkit.core.events import CALL_EVENTS, CallArguments, CallEnd, CallStart, Event
from streamkit.core.request import Request
from streamkit.dialects.ids import new_call_id
from streamkit.dialects.machines.envelope import EnvelopeReader
from streamkit.dialects.machines.layout import Spelling, closing_steps, layout_of
from streamkit.dialects.machines.literal_arguments import LiteralReader
from streamkit.dialects.machines.phrases import Phrases, any_of
from streamkit.dialects.machines.scanner import Reading, Scanner
from streamkit.dialects.machines.tag_arguments import TagReader
from streamkit.dialects.machines.values import Shape

_OBJECT = '{"name": "{name}", "parameters": {arguments}}'
IMMEDIATE = CallDialect(
    "immediate", _OBJECT, open="[", separator=", ", close="]", variants=(CallDialect(call=_OBJECT),)
)
"""How a model with no dialect is made to answer `required`."""

_BRACE = any_of("{")
_JSON = any_of("{", "[", '"')
_EVERYTHING = re.compile(".*", re.DOTALL)


class CallScanner(Scanner):
    """What every scanner that reads calls shares. Calls that arrive parsed are numbered with its own."""

    def __init__(self, dialect: CallDialect, request: Request, frame_ends: tuple[str, ...] = ()) -> None:
        super().__init__()
        self.layout = layout_of(dialect, frame_ends)
        self._dialect = dialect
        self._request = request
        self._tools = {tool.name: tool for tool in request.tools}
        self._count = 0
        self._index = 0
        self._next_number = 0
        self._renumbered: dict[int, int] = {}
        self._owed: set[str] = set()
        """Closing tags that the last call lacked, and which may yet come."""

    def other(self, event: Event) -> Event:
        if not isinstance(event, CALL_EVENTS):
            return event
        if isinstance(event, CallStart):
            self._renumbered[event.index] = self._count
            self._count += 1
        index = self._renumbered.get(event.index, event.index)
        return event if index == event.index else event.replace(index=index)

    def knows(self, name: str) -> bool:
        return name in self._tools or not self._tools

    def start_call(self, name: str, written_index: str = "") -> None:
        self._index = self._count
        self._count += 1
        self.out.append(CallStart(self._index, self._new_id(name, written_index), name))

    def argue(self, text: str) -> None:
        self.out.append(CallArguments(self._index, text))

    def end_call(self, complete: bool) -> None:
        if complete:
            self.out.append(CallEnd(self._index))

    def at_call_end(self) -> Reading[bool]:
        return bool((yield from self.look(self.layout.any_closer))) or self.ran_out

    def section(self) -> Reading[bool]:
        """Read the calls that begin here. If none do, whatever was read has become content."""
        spelling = yield from self._call(self.layout.heads)
        if not spelling:
            return False
        self._owed.clear()
        while True:
            yield from self._close(spelling.tail)
            for marker in self.layout.framing:  # One may begin with the separator.
                if (yield from self.skip(marker)):
                    return True
            yield from self._close(spelling.dialect.separator, owed=False)
            if not (yield from self._call(spelling.next_head)):
                break
        yield from self._close(spelling.dialect.close)
        return True

    def _close(self, text: str, *, owed: bool = True) -> Reading[None]:
        for piece, phrase in closing_steps(text):
            if not (yield from self.accept(phrase)) and owed:
                self._owed.add(piece)

    def _call(self, heads: Phrases[Spelling]) -> Reading[Spelling | None]:
        head = yield from self.look(heads)
        if not head:
            return None
        spelling = head.meaning
        if spelling.envelope:
            reader = EnvelopeReader(self, spelling.envelope, marked=spelling.marked)
            return spelling if (yield from reader.read(self.take(head.length))) else None
        name = head.holes.get("name", "")
        if not name or not (spelling.marked or self.knows(name)):
            return None
        in_doubt = name not in self._tools or spelling.head.endswith("{name}")
        if in_doubt and spelling.proof and not (yield from self.look(spelling.proof, head.length)):
            return None
        self.at += head.length
        self.start_call(name, head.holes.get("index", ""))
        self.end_call((yield from self._arguments(spelling, name)))
        return spelling

    def _arguments(self, spelling: Spelling, name: str) -> Reading[bool]:
        reader = spelling.reader
        if isinstance(reader, LiteralReader):
            return (yield from reader.read(self, self.argue))
        if isinstance(reader, TagReader) and (yield from reader.begins(self)):
            schema = self._tools[name].parameters if name in self._tools else None
            return (yield from reader.read(self, self.argue, Shape(schema, [schema])))
        yield from self.skip_space()
        if (yield from self.at_call_end()) and not (self.ran_out and self.cut_short):
            self.argue("{}")
            return True
        return (yield from self.layout.json.container(self, self.argue))  # Or whatever was written instead.

    def _new_id(self, name: str, written_index: str) -> str:
        if self._dialect.ids != "kimi":
            return new_call_id(self._dialect)
        # The model matches results by the number that it wrote, so keep it unless it goes back.
        if written_index.isascii() and written_index.isdigit():
            position = int(written_index)
        else:
            position = sum(len(message.calls) for message in self._request.messages)
        self._next_number = max(position, self._next_number) + 1
        return new_call_id(self._dialect, name, self._next_number - 1)


class CallParser(CallScanner):
    """Splits text into content and calls."""

    def read(self) -> Reading[None]:
        layout = self.layout
        yield from self._sections()
        if isinstance(self._request.output, Json) and not self._count and (yield from self.look(_JSON)):
            yield from self.copy(_EVERYTHING, self.say)  # A marker in one of its strings is data.
        while marker := (yield from self.copy_until(layout.in_prose, self.say)):
            if marker in layout.framing or marker in self._owed:
                self._owed.discard(marker)
                self.at += len(marker)
                yield from self._sections(after_marker=True)
            elif marker in layout.separators:
                yield from self._after_separator(marker)
            else:
                progress = self.progress
                if marker.lstrip() in layout.triggers:
                    yield from self._sections()
                if self.progress == progress:
                    self.say(self.take(len(marker)))

    def _sections(self, *, after_marker: bool = False) -> Reading[None]:
        """Calls that follow one another, and the whitespace after them if no prose does."""
        while (yield from self.section()):
            after_marker = True
        if after_marker:
            yield from self.skip_last()

    def _after_separator(self, separator: str) -> Reading[None]:
        """Where calls open with their name, it takes a known one to show that this is not prose."""
        head = yield from self.look(self.layout.heads, len(separator))
        if head and self.knows(head.holes.get("name", "")) and (yield from self.look(_BRACE, head.length)):
            self.at += len(separator)
            yield from self._sections()
        else:
            self.say(self.take(1))


class NamedCallParser(CallScanner):
    """Reads text that is just the arguments of a call to the tool that `tool_choice` names."""

    def __init__(self, request: Request) -> None:
        super().__init__(IMMEDIATE, request)

    def read(self) -> Reading[None]:
        if (yield from self.look(_BRACE)) and not self._count:
            yield from self.skip_space()
            self.start_call(self._request.tool_choice.names[0])
            self.end_call((yield from self.layout.json.container(self, self.argue)))
            yield from self.skip_space()
        yield from self.copy(_EVERYTHING, self.say)
