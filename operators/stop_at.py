"""Ends a choice at its first stop string."""

from collections.abc import AsyncIterator, Callable, Sequence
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


@configurable
async def stop_at(events: AsyncIterator[Event], strings: Sequence[str] = ()) -> AsyncIterator[Event]:
    """Match the request's stop strings, and these, against free text.

    Reasoning, arguments and constrained output are left alone. Once no choice is left, the stream
    ends at once, with the usage so far. Tokens from the stop string on have no logprobs.
    """
    always = [strings] if isinstance(strings, str) else list(strings)
    watches: dict[int, _Watch | None] = {}
    running: dict[int, bool] = {}
    meters: list[Callable[[], Usage]] = []
    async for event in events:
        choice = event.choice
        if type(event) is Start:
            request = event.request
            stops = [] if request.output or request.tool_choice.forced else [*request.stop, *always]
            watches[choice], running[choice] = _Watch(stops, choice) if stops else None, True
            meters.append(event.spent)
        elif choice not in watches and type(event) is not Usage:
            watches[choice], running[choice] = _Watch(always, choice) if always else None, True
        watch = watches.get(choice)
        if type(event) is Finish:
            running[choice] = False
        if watch is None or type(event) is Usage:
            yield event
        elif not watch.stopped:
            for output in watch.feed(event):
                yield output
            if watch.stopped:
                running[choice] = False
                if not any(running.values()):
                    yield meters[0]() if len(meters) == 1 else Usage.of_group(spent() for spent in meters)
                    return
    for watch in filter(None, watches.values()):
        for output in watch.scan("", final=True):
            yield output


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
