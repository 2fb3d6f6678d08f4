"""Reads formats in which a turn is a series of messages, each routed by its header."""

import re

from streamkit.core.dialect import CallDialect, ReasoningDialect
from streamkit.core.request import Request
from streamkit.dialects.machines.calls import IMMEDIATE, CallScanner
from streamkit.dialects.machines.phrases import WORD_LIMIT, any_of
from streamkit.dialects.machines.reasoning import frame_of
from streamkit.dialects.machines.scanner import Reading, Sink


class ChannelParser(CallScanner):
    """Reads calls too: only here is it known where a message begins. The jail passes them on."""

    def __init__(self, dialect: ReasoningDialect, calls: CallDialect | None, request: Request) -> None:
        self._frame = frame_of(dialect, None)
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
                yield from self.copy_until(frame.in_message, sink)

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
        dialect = self._frame.dialect
        start = _shared_start(dialect.open, dialect.content_open).strip()
        body = _shared_start(dialect.open[::-1], dialect.content_open[::-1])[::-1]
        if not (start and len(body) > 2 and (yield from self.look(any_of(start, "to=")))):
            return self.say
        while body not in (header := self.text[self.at : self.at + WORD_LIMIT]):
            if len(header) == WORD_LIMIT or "\n" in header or (self.ended and not self.cut_short):
                return self.say
            if self.ended:
                break
            yield
        header = header.partition(body)[0]
        if "\n" in header:
            return self.say
        self.take(len(header + body))
        return (
            self.think
            if re.search(re.escape(dialect.open.removesuffix(body).strip()) + r"\b", header)
            else self.say
        )


def _shared_start(one: str, other: str) -> str:
    return next(one[:end] for end in range(len(one), -1, -1) if other.startswith(one[:end]))
