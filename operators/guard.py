"""Ends a choice with `content_filter` before something forbidden leaves."""

import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing

from pydantic import PositiveInt

from streamkit.core.errors import ConfigError
from streamkit.core.events import CallArguments, Event, Finish, Reasoning, Start, Text, Usage
from streamkit.core.machine import per_choice
from streamkit.core.matches import Matcher, Piece
from streamkit.core.operator import Operator
from streamkit.core.request import Request
from streamkit.operators.filtering import Blocked, Filter
from streamkit.operators.hooks import call
from streamkit.operators.sentences import Sentences

Judge = Callable[[str], bool | Awaitable[bool]]

_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')


def guard(
    pattern: str | None = None, rejects: Judge | None = None, max_held: PositiveInt = 4096
) -> Operator[Event, Event]:
    """Stop at the first match of `pattern`, or at the first text for which `rejects` is true.

    A pattern is sought as `redact` does. `rejects`, which may be async, is asked about each sentence
    of content or reasoning, and each call's whole arguments (unescaped), before they leave.
    """
    if (pattern is None) == (rejects is None):
        raise ConfigError("guard takes either a pattern or a rejects function")
    matcher = None if pattern is None else Matcher(pattern, "", max_held)

    def make_filter(request: Request) -> Filter:
        if matcher is not None:
            return Filter.of(matcher, request, halts=True)
        return Filter(
            lambda kind: _Whole() if kind is CallArguments else _BySentence(max_held), None, halts=True
        )

    return Operator(lambda events: _guard(events, make_filter, rejects), "guard")


async def _guard(
    events: AsyncIterator[Event], make_filter: Callable[[Request], Filter], rejects: Judge | None
) -> AsyncIterator[Event]:
    starts: dict[int, Start] = {}
    finished: set[int] = set()
    blocked: set[int] = set()
    async with aclosing(per_choice(events, make_filter)) as checked:
        async for event in checked:
            if event.choice in blocked and not isinstance(event, Usage):
                continue
            if isinstance(event, Start):
                starts[event.choice] = event
            elif isinstance(event, Blocked) or (rejects and await _is_rejected(event, rejects)):
                blocked.add(event.choice)
                event = Finish("content_filter", choice=event.choice)
            yield event
            if isinstance(event, Finish):
                finished.add(event.choice)
                if blocked and finished >= starts.keys():
                    yield Usage.so_far(starts.values())
                    return


async def _is_rejected(event: Event, rejects: Judge) -> bool:
    if not isinstance(event, Text | Reasoning | CallArguments):
        return False
    return bool(
        await call(rejects, _unescaped(event.text) if isinstance(event, CallArguments) else event.text)
    )


def _unescaped(arguments: str) -> str:
    """Without parsing them, since arguments that are cut off or malformed leave too."""
    return _ESCAPES.sub(lambda escapes: str(json.loads(f'"{escapes[0]}"')), arguments)


class _BySentence:
    def __init__(self, max_length: int) -> None:
        self._sentences = Sentences(max_length)

    def feed(self, text: str) -> list[Piece]:
        return [(sentence, None) for sentence in self._sentences.feed(text)]

    def flush(self) -> list[Piece]:
        return [(sentence, None) for sentence in self._sentences.flush()]


class _Whole:
    def __init__(self) -> None:
        self._parts: list[str] = []

    def feed(self, text: str) -> list[Piece]:
        self._parts.append(text)
        return []

    def flush(self) -> list[Piece]:
        return [("".join(self._parts), None)]
