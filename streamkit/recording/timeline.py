"""Plays a recording through stages, and notes what each did with every event."""

from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field
from typing import Any

from streamkit.core.answer import Answer
from streamkit.core.errors import StreamkitError
from streamkit.core.events import (
    CallArguments,
    CallEnd,
    CallStart,
    Event,
    Finish,
    Logprobs,
    Reasoning,
    Start,
    Text,
    Usage,
)
from streamkit.core.operator import Operator
from streamkit.core.tracing import Span, Step, trace
from streamkit.recording.file import Recording

_LONGEST_HELD = 200


@dataclass(frozen=True)
class Shown:
    """An item as a kind and a detail, which is model text and must be escaped wherever it is written."""

    kind: str
    detail: str


@dataclass
class Cell:
    stage: str
    received: list[Shown] = field(default_factory=list)
    emitted: list[Shown] = field(default_factory=list)
    held: str = ""

    @property
    def passed_on(self) -> bool:
        return self.received == self.emitted and not self.held


@dataclass
class Row:
    """One event from the backend, and all that it caused."""

    time: float
    cause: Shown
    cells: list[Cell]


@dataclass
class Timeline:
    recording: Recording
    stages: list[str]
    rows: list[Row]
    answer: Answer | None
    error: str | None


async def replay(recording: Recording, stages: Operator[Event, Any]) -> Timeline:
    now = 0.0

    async def backend(_: AsyncIterator[Any]) -> AsyncIterator[Event]:
        nonlocal now
        times = (at for at, _ in recording.events)
        try:
            async for event in recording:
                now = next(times)
                yield event
        finally:
            now = recording.ending.at

    answer = error = None
    with trace(clock=lambda: now) as traced:
        try:
            output = await (Operator(backend) | stages).collect([])
            answer = Answer.of(item for item in output if isinstance(item, Event))
        except Exception as raised:
            error = _explained(raised)
    source, *spans = traced.root.runs[0]
    return Timeline(
        recording, [span.name for span in spans], _rows(traced.steps, source, spans), answer, error
    )


def _rows(steps: Iterable[Step], source: Span, spans: list[Span]) -> list[Row]:
    rows: list[Row] = []
    columns = {span: column for column, span in enumerate(spans)}
    held = dict.fromkeys(spans, "")
    failures: list[Exception] = []
    for time, span, kind, item in steps:
        if span is source:
            rows.append(Row(time, show(item), [Cell(each.name, held=_tail(held[each])) for each in spans]))
        elif span in columns and rows:
            cell = rows[-1].cells[columns[span]]
            if kind == "received":
                cell.received.append(show(item))
                held[span] += _text_of(item)
            elif kind == "emitted":
                cell.emitted.append(show(item))
                held[span] = _left_after(held[span], item)
            elif kind == "failed" and item not in failures:
                cell.emitted.append(show(item))
            cell.held = _tail(held[span])
        if kind == "failed":
            failures.append(item)
    return rows


def _left_after(held: str, emitted: Any) -> str:
    """Stages do not say what they hold. It is taken to be the input after the last text that came out."""
    if isinstance(emitted, Finish):
        return ""
    if not (text := emitted.name if isinstance(emitted, CallStart) else _text_of(emitted)):
        return "" if isinstance(emitted, CallEnd) else held
    if held.startswith(text):
        return held[len(text) :]
    # Text that was rewritten may still end as it came.
    for ending in (text, text[-8:], text[-4:], text[-2:], text[-1:]):
        if ending in held:
            return held.rpartition(ending)[2]
    return ""


def _tail(held: str) -> str:
    return held if len(held) <= _LONGEST_HELD else "…" + held[-_LONGEST_HELD:]


def _text_of(item: Any) -> str:
    return item.text if isinstance(item, Text | Reasoning | CallArguments) else ""


def _explained(error: Exception) -> str:
    return error.message if isinstance(error, StreamkitError) else repr(error)


def show(item: Any) -> Shown:
    match item:
        case None:
            return Shown("End", "")
        case Exception():
            return Shown("Error", repr(_explained(item)))
        case Text(text) | Reasoning(text) | CallArguments(_, text) | CallStart(_, _, text):
            detail = repr(text)
        case Finish(reason, stop):
            detail = reason if stop is None else f"{reason} at {stop!r}"
        case Usage(prompt, completion):
            detail = f"{prompt} + {completion} tokens"
        case Logprobs(tokens):
            detail = f"for {len(tokens)}"
        case Start() | CallEnd():
            detail = ""
        case _:
            detail = repr(item)
    return Shown(type(item).__name__, detail)
