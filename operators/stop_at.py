"""Ends a choice at its first stop string."""

from collections.abc import AsyncIterator, Sequence
from itertools import accumulate

from streamkit.core.events import (
    CallStart,
    Event,
    Finish,
    Logprobs,
    Reasoning,
    Start,
    Text,
    TokenLogprob,
    Usage,
)
from streamkit.core.markers import Markers
from streamkit.core.operator import configurable
from streamkit.core.push import PushStage, Several, each


@configurable
def stop_at(events: AsyncIterator[Event], strings: Sequence[str] = ()) -> AsyncIterator[Event]:
    """Match the request's stop strings, and these, against free text.

    Reasoning, arguments and constrained output are left alone. Once no choice is left, the stream
    ends at once, with the usage so far. Tokens from the stop string on have no logprobs.
    """
    return _Stopper([strings] if isinstance(strings, str) else strings).over(events)


class _Stopper(PushStage[Event, Event]):
    def __init__(self, always: Sequence[str]) -> None:
        self._always = always
        self._watches: dict[int, _Watch | None] = {}
        self._running: set[int] = set()
        self._starts: list[Start] = []
        self._done = False

    def feed(self, event: Event) -> Event | Several[Event]:
        kind, choice = type(event), event.choice
        if kind is Usage:
            return event
        if kind is Start or choice not in self._watches:
            self._open(event)
        if kind is Finish:
            self._running.discard(choice)
        if (watch := self._watches[choice]) is None:
            return event
        if watch.stopped:
            return Several()
        outputs = watch.feed(event)
        if not watch.stopped:
            return each(outputs)
        self._running.discard(choice)
        if not self._running:
            self._done = True
            outputs.append(Usage.so_far(self._starts))
        return Several(outputs)

    def flush(self) -> Several[Event]:
        watches = filter(None, self._watches.values())
        return Several([event for watch in watches for event in watch.scan("", final=True)])

    def is_idle(self) -> bool:
        return not (self._always or any(self._watches.values()))

    def is_done(self) -> bool:
        return self._done

    def _open(self, first: Event) -> None:
        stops = self._always
        if isinstance(first, Start):
            request = first.request
            stops = [] if request.output or request.tool_choice.forced else [*request.stop, *stops]
            self._starts.append(first)
        self._watches[first.choice] = _Watch(stops, first.choice) if stops else None
        self._running.add(first.choice)


class _Watch:
    def __init__(self, stops: Sequence[str], choice: int) -> None:
        self.stopped = False
        self._stops = Markers(stops)
        self._choice = choice
        self._held = ""
        self._tokens: list[TokenLogprob] = []
        """Logprobs come before their text, which may turn out to hold a stop string."""

    def feed(self, event: Event) -> list[Event]:
        if isinstance(event, Text):
            return self.scan(event.text, final=False)
        if isinstance(event, Logprobs):
            earlier = [] if self._held else self._logprobs()
            self._tokens += event.tokens
            return earlier
        if isinstance(event, Finish) or (self._held and isinstance(event, CallStart | Reasoning)):
            released = self.scan("", final=True)
            return released if self.stopped else [*released, event]
        return [event]

    def scan(self, text: str, *, final: bool) -> list[Event]:
        text = self._held + text
        end, stop = self._stops.find(text, final=final)
        self._held = "" if stop else text[end:]
        said: list[Event] = [Text(text[:end], choice=self._choice)] if end else []
        if stop:
            self.stopped, self._tokens = True, _before(text[end:], self._tokens)
            said.append(Finish("stop", stop, choice=self._choice))
        return said if self._held else self._logprobs() + said

    def _logprobs(self) -> list[Event]:
        tokens, self._tokens = self._tokens, []
        return [Logprobs(tuple(tokens), choice=self._choice)] if tokens else []


def _before(ending: str, tokens: list[TokenLogprob]) -> list[TokenLogprob]:
    """The tokens that begin before the text with which they end."""
    spelt = [token.token for token in tokens]
    end = b"".join(spelt).rfind(ending.encode(errors="replace"))
    starts = accumulate(map(len, spelt), initial=0)
    return [token for token, start in zip(tokens, starts, strict=False) if start < end]
