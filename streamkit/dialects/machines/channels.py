"""Reads formats in which a turn is a series of messages, each routed by its header."""

from functools import lru_cache

from streamkit.core.dialect import CallDialect, ReasoningDialect, with_variants
from streamkit.core.markers import Markers
from streamkit.core.request import Request
from streamkit.dialects.machines.calls import IMMEDIATE, CallScanner
from streamkit.dialects.machines.phrases import WORD_LIMIT, Phrases, any_of
from streamkit.dialects.machines.scanner import Reading, Sink


class _Frame:
    def __init__(self, dialect: ReasoningDialect) -> None:
        each = with_variants(dialect)
        ends = {text.strip() for d in each for text in (d.close, d.content_close, d.restart, d.end)}
        self.message_ends = tuple(sorted(ends - {""}))
        self.in_message = Markers(self.message_ends)
        self.any_message_end = any_of(*self.message_ends)
        self.headers = Phrases(
            row for d in each for row in ((d.open, "reasoning"), (d.content_open, "content"))
        )
        # What the two known headers share shows how any other begins and ends.
        start = _shared_start(dialect.open, dialect.content_open).strip()
        self.body_marker = _shared_start(dialect.open[::-1], dialect.content_open[::-1])[::-1]
        self.header_starts = any_of(start, "to=") if start and len(self.body_marker) > 2 else any_of()
        self.reasoning_channel = dialect.open.removesuffix(self.body_marker).strip()


_frame_of = lru_cache(maxsize=256)(_Frame)


class ChannelParser(CallScanner):
    """Reads calls too: only here is it known where a message begins. The jail passes them on."""

    def __init__(self, dialect: ReasoningDialect, calls: CallDialect | None, request: Request) -> None:
        self._frame = _frame_of(dialect)
        super().__init__(calls or IMMEDIATE, request, self._frame.message_ends)
        self._reads_calls = calls is not None

    def read(self) -> Reading[None]:
        frame = self._frame
        if self._request.reasoning_open:
            yield from self.copy_until(frame.in_message, self.think)
        while (yield from self.peek()):
            if (yield from self.accept(frame.any_message_end)) or self.ran_out:
                continue
            if sink := (yield from self._header()):
                self.take(len((yield from self.copy_until(frame.in_message, sink))))

    def _header(self) -> Reading[Sink | None]:
        """Consume a header and say where its body goes. A call is consumed whole."""
        if header := (yield from self.look(self._frame.headers)):
            self.at += header.length
            return self.think if header.meaning == "reasoning" else self.say
        cut_off = self.ran_out
        if self._reads_calls and (yield from self.section()):
            return None
        if cut_off and self.cut_short:
            self.at = len(self.text)
        return (yield from self._unknown_header())

    def _unknown_header(self) -> Reading[Sink]:
        """Such as a message to a built-in tool. Text with no header at all is content."""
        frame = self._frame
        if not (yield from self.look(frame.header_starts)):
            return self.say
        while True:
            window = self.text[self.at : self.at + WORD_LIMIT]
            header, body_marker, _ = window.partition(frame.body_marker)
            if "\n" in header or len(header) == WORD_LIMIT:
                return self.say
            if body_marker or self.cut_short:
                self.at += len(header + body_marker)
                return self.think if frame.reasoning_channel in header else self.say
            if self.ended:
                return self.say
            yield


def _shared_start(one: str, other: str) -> str:
    return next(one[:end] for end in range(len(one), -1, -1) if other.startswith(one[:end]))
