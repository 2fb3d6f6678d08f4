"""Plays a short description of a stream as the events that a backend would send."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import anyio

from streamkit.core.events import (
    CallArguments,
    Event,
    Finish,
    FinishReason,
    Reasoning,
    Start,
    Text,
    Usage,
)
from streamkit.core.request import Request
from streamkit.dialects.table import CallSpec, ReasoningSpec, dialect
from streamkit.recording import Recording

Step = str | Event | float | BaseException | type[Start]
"""Text, an event, a delay in seconds, a failure, or a bare `Start` to say when the work is admitted."""


async def play(
    steps: Sequence[Step], request: Request, finish: FinishReason | None = "stop"
) -> AsyncGenerator[Event, None]:
    """Yield the steps, with whichever of `Start`, `Finish` and `Usage` they leave out.

    A failure that is the first step comes before `Start`, as a refusal does. A delta counts as one
    token, and so does a word of the prompt.
    """
    prompt_tokens, completion_tokens = _count_prompt(request), 0

    def spent() -> Usage:
        return Usage(prompt_tokens, completion_tokens)

    refuses = bool(steps) and isinstance(steps[0], BaseException)
    if not refuses and not any(step is Start or isinstance(step, Start) for step in steps):
        yield Start(request, spent)
    usage = None
    for step in steps:
        match step:
            case BaseException():
                raise step
            case int() | float():
                await anyio.sleep(step)
            case Usage():
                usage = step
            case str() | Event():
                event = Text(step) if isinstance(step, str) else step
                completion_tokens += isinstance(event, Text | Reasoning | CallArguments)
                finish = None if isinstance(event, Finish) else finish
                yield event
            case _ if step is Start:
                yield Start(request, spent)
            case _:
                raise TypeError(f"{step!r} is not text, an event, a delay or an exception")
    if finish is not None:
        yield Finish(finish)
    if usage or finish or any(isinstance(step, Finish) for step in steps):
        yield usage or spent()


def _count_prompt(request: Request) -> int:
    if request.prompt is not None:
        return len(request.prompt.token_ids or request.prompt.text.split())
    return sum(len(message.text.split()) for message in request.messages)


@dataclass(frozen=True)
class Synthetic:
    """A stream that plays afresh each time that it is iterated."""

    steps: tuple[Step, ...]
    request: Request
    finish: FinishReason | None

    def __aiter__(self) -> AsyncGenerator[Event, None]:
        return play(self.steps, self.request, self.finish)


def synthetic(
    *steps: Step,
    finish: FinishReason | None = "stop",
    request: Request | None = None,
    tool_parser: CallSpec | None = None,
    reasoning_parser: ReasoningSpec | None = None,
    **request_fields: Any,
) -> Synthetic:
    """One choice of a backend's output: `synthetic("Hel", 0.5, "lo", BackendError("lost"))`.

    Its `Start` carries `request`, changed by `request_fields` such as `tools` or `stop`, and by the
    dialects named. With `finish=None` the stream breaks off with no `Finish`.
    """
    fields = {
        name: tuple(value) if isinstance(value, list) else value for name, value in request_fields.items()
    }
    request = (request or Request()).replace(**fields)
    if tool_parser or reasoning_parser:
        request = request.replace(dialect=dialect(tool_parser, reasoning_parser))
    return Synthetic(steps, request, finish)


def recorded(path: str | Path, *, timed: bool = False) -> Synthetic:
    """A stream that `streamkit serve --record` saved, with its request. `timed` keeps its delays."""
    recording = Recording.load(path)
    failure = recording.ending.failure
    moments: list[tuple[float, Step]] = [
        (at, Start if isinstance(event, Start) else event) for at, event in recording.events
    ]
    moments += [(recording.ending.at, failure.error())] if failure else []
    steps: list[Step] = []
    for (before, _), (at, step) in pairwise([(0.0, ""), *moments]):
        steps += [at - before, step] if timed and recording.events else [step]
    return Synthetic(tuple(steps), recording.request, None)
