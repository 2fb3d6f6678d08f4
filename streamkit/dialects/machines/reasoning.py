"""Splits off a leading block of reasoning, and unwraps the answer."""

from functools import lru_cache

from streamkit.core.dialect import CallDialect, ReasoningDialect, with_variants
from streamkit.core.events import Event, Reasoning
from streamkit.core.markers import Markers
from streamkit.core.request import Request
from streamkit.dialects.machines.drafts import Drafts
from streamkit.dialects.machines.layout import layout_of
from streamkit.dialects.machines.phrases import Phrases, any_of
from streamkit.dialects.machines.scanner import Reading, Scanner, after_newlines


class _Frame:
    """A reasoning dialect with its variants, ready for a parser."""

    def __init__(self, dialect: ReasoningDialect, calls: CallDialect | None) -> None:
        each = with_variants(dialect)
        self.dialect = dialect
        self.openers = any_of(*(d.open for d in each))
        self.closers = {d.close.strip() for d in each} - {""}
        self.any_closer = any_of(*self.closers)
        self.wrappers = Phrases((d.content_open, d) for d in each)
        self.ends = {d.end.strip() for d in each} - {""}
        self.in_block = Markers(after_newlines(self.closers))
        self.in_block_with_tools = Markers(
            after_newlines([*self.closers, *(layout_of(calls).triggers if calls else ())])
        )
        self.in_answer = {d: Markers([d.content_close.strip(), *self.ends]) for d in each}
        self.after_answer = Markers(self.ends)


_frame_of = lru_cache(maxsize=256)(_Frame)


class ReasoningParser(Scanner):
    """Only a leading block is reasoning; the same tags later on are data."""

    def __init__(self, dialect: ReasoningDialect, calls: CallDialect | None, request: Request) -> None:
        super().__init__()
        self._frame = _frame_of(dialect, calls)
        self._calls = calls
        self._request = request
        self._open = request.reasoning_open and bool(self._frame.closers)

    def other(self, event: Event) -> Event:
        if isinstance(event, Reasoning):  # The backend has split the block off itself.
            self._open = False
        return event

    def read(self) -> Reading[None]:
        frame = self._frame
        if opener := (yield from self.look(frame.openers)):
            self.at += opener.length
        if opener or (self._open and not (yield from self.look(frame.wrappers))):
            yield from self.skip_padding()
            yield from self._block()
        if closer := (yield from self.look(frame.any_closer)):
            self.at += closer.length
            yield from self.skip_padding()
        yield from self._answer()

    def _block(self) -> Reading[None]:
        """Read up to the closer."""
        frame = self._frame
        while marker := (yield from self.copy_until(frame.in_block_with_tools, self.think)):
            if marker.lstrip() in frame.closers or not self._calls:
                return
            if not frame.dialect.closed_by_calls:
                drafts = Drafts(self._calls, self._request, self)
                closed = yield from self.copy_until(frame.in_block, drafts.add)
                drafts.finish(natural_stop=not closed and not self.cut_short)
                return
            if (yield from self.look(layout_of(self._calls).heads)):
                return
            self.think(self.take(len(marker)))

    def _answer(self) -> Reading[None]:
        frame, dialect = self._frame, self._frame.dialect
        if wrapper := (yield from self.look(frame.wrappers)):
            self.at += wrapper.length
            dialect = wrapper.meaning
        # Without its opener, which the prompt may have written, only the canonical closer counts.
        markers = frame.in_answer[dialect]
        self.passes_all = not (dialect.content_close.strip() or frame.ends)
        while marker := (yield from self.copy_until(markers, self.say)):
            if marker == dialect.content_close.strip() and markers is not frame.after_answer:
                self.at += len(marker)
                markers = frame.after_answer
            elif not (yield from self.skip_last(len(marker))):
                self.say(self.take(len(marker)))
