"""A cursor over text that arrives in pieces."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable
from itertools import groupby
from typing import Generic, NamedTuple, TypeVar

from streamkit.core.events import CUT_SHORT, DELTAS, Event, FinishReason, Reasoning, Text
from streamkit.core.markers import Markers
from streamkit.dialects.machines.phrases import SPACE, Phrases

T = TypeVar("T")

Reading = Generator[None, None, T]
"""A step that yields while it waits for more text."""
Sink = Callable[[str], None]

HOLD_LIMIT = 4 * 1024 * 1024
"""The most characters that any machine holds back."""

_NOTHING = re.compile("(?!)")


def _nowhere(text: str) -> None:
    pass


class Found(NamedTuple, Generic[T]):
    meaning: T
    holes: dict[str, str]
    length: int
    """From the cursor to the end of the phrase."""


class Scanner(ABC):
    """A `Machine` for one choice. A subclass writes `read`, and appends its events to `out`."""

    __slots__ = ("__dict__", "_passes", "_sink", "out", "passes_all")  # Those that every token reads.

    def __init__(self) -> None:
        self.text = ""
        self.at = 0
        self._dropped = 0
        self.out: list[Event] = []
        self.ended = False
        self.cut_short = False
        """The text ended at a limit, and not because the model had finished."""
        self.ran_out = False
        """The text ended while the last `look` could still have matched."""
        self.passes_all = False
        """It holds nothing, and would leave whatever follows as it is."""
        self._reading = self.read()
        # While a copy waits with nothing held, most pieces can go to its sink without resuming it.
        self._passes = _NOTHING
        self._sink: Sink = _nowhere

    @abstractmethod
    def read(self) -> Reading[None]:
        """Consume all the text."""

    def other(self, event: Event) -> Event:
        """What becomes of an event that is not text."""
        return event

    def feed(self, event: Event, /) -> list[Event]:
        if type(event) is not Text:
            return [self.other(event)]
        text = event.text
        if self._passes.fullmatch(text) and text:
            self._sink(text)
        else:
            self.text = self.text[self.at :] + text
            self._dropped += self.at
            self.at = 0
            self._passes = _NOTHING
            next(self._reading, None)
        out = self.out.copy()
        self.out.clear()
        return out if len(out) < 2 else _joined(out)

    def flush(self, reason: FinishReason | None, /) -> list[Event]:
        self.ended, self.cut_short = True, reason in CUT_SHORT
        held = Scanner.feed(self, Text(""))
        self._sink = _nowhere  # A method of its own would keep this scanner, and the request, in memory.
        return held

    @property
    def progress(self) -> int:
        """Grows whenever text is taken from the buffer."""
        return self._dropped + self.at

    def say(self, text: str) -> None:
        self.out.append(Text(text))

    def think(self, text: str) -> None:
        self.out.append(Reasoning(text))

    def take(self, length: int) -> str:
        taken = self.text[self.at : self.at + length]
        self.at += len(taken)
        return taken

    def peek(self, length: int = 1) -> Reading[str]:
        """The next characters; fewer only at the end."""
        while len(self.text) - self.at < length and not self.ended:
            yield
        return self.text[self.at : self.at + length]

    def span(self, run: re.Pattern[str]) -> Reading[str]:
        """All that a short pattern matches here, without consuming it."""
        while True:
            match = run.match(self.text, self.at)
            assert match
            if match.end() < len(self.text) or self.ended:
                return match[0]
            yield

    def skip(self, literal: str) -> Reading[bool]:
        """Consume exactly this text, if it comes next."""
        while not self.text.startswith(literal, self.at):
            if self.ended or not literal.startswith(self.text[self.at : self.at + len(literal)]):
                return False
            yield
        self.at += len(literal)
        return True

    def skip_space(self) -> Reading[str]:
        """Consume whitespace and return it."""
        return self.take(len((yield from self.span(SPACE))))

    def skip_padding(self) -> Reading[None]:
        """Consume the blank lines or the one space after a marker, but not indentation."""
        space = yield from self.span(SPACE)
        self.at += 1 if space == " " else space.rfind("\n") + 1

    def skip_last(self, length: int = 0) -> Reading[bool]:
        """Consume the next `length` characters and all the rest, if the rest is blank."""
        while SPACE.fullmatch(self.text, self.at + length):
            if self.ended:
                self.at = len(self.text)
                return True
            yield
        return False

    def look(self, phrases: Phrases[T], offset: int = 0) -> Reading[Found[T] | None]:
        """The longest phrase that begins `offset` past the cursor. Consumes nothing."""
        found, holes, ran_out = None, {}, False
        while not phrases.leaf:
            step = phrases.step(self.text, self.at + offset, False)
            if step == "wait":
                if not self.ended:
                    yield
                    continue
                ran_out, step = True, phrases.step(self.text, self.at + offset, True)
            if not isinstance(step, tuple):
                break
            phrases, hole, start, end = step
            offset = end - self.at
            if hole:
                holes[hole] = self.text[start:end].rstrip()
            if phrases.meaning is not None:
                found = Found(phrases.meaning, holes, offset)
        self.ran_out = ran_out
        return found

    def accept(self, phrases: Phrases[T]) -> Reading[Found[T] | None]:
        """Consume a phrase, or what there is of one where the text ends."""
        if found := (yield from self.look(phrases)):
            self.at += found.length
        elif self.ran_out:
            self.at = len(self.text)
        return found

    def copy(self, run: re.Pattern[str], sink: Sink) -> Reading[str]:
        """Pass on what `run` matches. Returns the character that stopped it, or "" at the end."""
        while True:
            end = run.match(self.text, self.at).end()  # type: ignore[union-attr]
            if end > self.at:
                sink(self.take(end - self.at))
            if end < len(self.text) or self.ended:
                return self.text[end : end + 1]
            self._passes, self._sink = run, sink
            yield

    def copy_until(self, markers: Markers, sink: Sink, *, drop_partial: bool = False) -> Reading[str]:
        """Pass on the text before a marker. Returns the marker, unconsumed, or "" at the end."""
        while True:
            text, start = self.text, self.at
            end, marker = markers.find(text, start, final=self.ended)
            if drop_partial and self.ended and not marker:
                end = markers.find(text, start)[0]
            if end > start:
                self.at = end
                sink(text[start:end])
            if marker:
                return marker
            if self.ended:
                self.at = len(text)
                return ""
            if end == len(text):
                self._passes, self._sink = markers.harmless, sink
            yield


def after_newlines(markers: Iterable[str]) -> list[str]:
    """Each marker, also with the line breaks that pad it."""
    return [padding + marker for marker in markers if marker for padding in ("", "\n", "\n\n")]


def _joined(events: list[Event]) -> list[Event]:
    """Neighbouring deltas as one. Those of different calls always have a start between them."""
    joined: list[Event] = []
    for kind, group in groupby(events, type):
        run = list(group)
        if len(run) > 1 and kind in DELTAS:
            run = [run[0].replace(text="".join([event.text for event in run]))]  # type: ignore[attr-defined]
        joined += run
    return joined
