"""Tells a hook how each request ended and what it spent."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import nullcontext
from typing import Any, Literal

import anyio

from streamkit.core.errors import unfinished
from streamkit.core.events import Event, Finish, FinishReason, Start, Usage
from streamkit.core.operator import Operator, configurable
from streamkit.core.request import Request
from streamkit.core.value import Value
from streamkit.operators.hooks import call

logger = logging.getLogger("streamkit.report")


class Report(Value, frozen=True, kw_only=True):
    request: Request | None
    """None if the request was never admitted and the stage wraps no pipeline."""
    outcome: Literal["finished", "failed", "cancelled"]
    finish_reasons: tuple[FinishReason, ...]
    usage: Usage
    error: Exception | None
    seconds: float
    seconds_to_output: float | None

    @property
    def caller(self) -> str | None:
        return self.request.caller if self.request else None


def log_report(report: Report) -> None:
    logger.info(
        "caller=%r outcome=%s prompt_tokens=%d completion_tokens=%d seconds=%.3f",
        report.caller,
        report.outcome,
        report.usage.prompt_tokens,
        report.usage.completion_tokens,
        report.seconds,
    )


@configurable
async def report(
    items: AsyncIterator[Any],
    hook: Callable[[Report], object] = log_report,
    inner: Operator[Request, Event] | None = None,
) -> AsyncIterator[Event]:
    """Call `hook` once per request, however it ends. A hook that fails is logged, and harms no answer.

    Alone, it watches events. Around `inner` it takes requests, so it also knows whose was refused.
    """
    tally = _Tally()
    if inner is not None:
        tally.request = await anext(items)
    error: Exception | None = None
    try:
        async with inner.stream(tally.request) if inner and tally.request else nullcontext(items) as events:
            async for event in events:
                kind = type(event)
                if kind is Start or kind is Finish or kind is Usage or tally.first_output is None:
                    tally.add(event)
                yield event
        if not tally.finished:
            error = unfinished(min(tally.starts.keys() - tally.reasons.keys(), default=0))
    except Exception as raised:
        error = raised
        raise
    finally:
        with anyio.CancelScope(shield=True):
            try:
                await call(hook, tally.report(error))
            except Exception:
                logger.exception("the report hook failed")


class _Tally:
    def __init__(self) -> None:
        self._clock = asyncio.get_running_loop().time
        self._began = self._clock()
        self.request: Request | None = None
        self.starts: dict[int, Start] = {}
        self.reasons: dict[int, FinishReason] = {}
        self.usage: Usage | None = None
        self.first_output: float | None = None

    @property
    def finished(self) -> bool:
        return bool(self.reasons) and self.starts.keys() <= self.reasons.keys()

    def add(self, event: Event) -> None:
        if isinstance(event, Start):
            self.starts[event.choice] = event
            self.request = self.request or event.request
        elif isinstance(event, Usage):
            self.usage = event
        elif isinstance(event, Finish):
            self.reasons[event.choice] = event.reason
        else:
            self.first_output = self._clock() - self._began

    def report(self, error: Exception | None) -> Report:
        return Report(
            request=self.request,
            outcome="failed" if error else "finished" if self.finished else "cancelled",
            finish_reasons=tuple(self.reasons[choice] for choice in sorted(self.reasons)),
            usage=self.usage or Usage.of_group(start.spent() for start in self.starts.values()),
            error=error,
            seconds=self._clock() - self._began,
            seconds_to_output=self.first_output,
        )
