"""Writes a timeline for a terminal, or as a page."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from streamkit.core.request import Call
from streamkit.recording.timeline import Shown, Timeline


def as_lines(timeline: Timeline) -> Iterator[str]:
    """A stage is listed under an event only if it did more than pass it on."""
    yield f"stages: {' | '.join(timeline.stages)}"
    width = max(map(len, timeline.stages), default=0)
    for row in timeline.rows:
        yield f"{row.time * 1000:9.1f} ms  {_listed([row.cause])}"
        for cell in row.cells:
            if (cell.received or cell.emitted) and not cell.passed_on:
                parts = {
                    "received": _listed(cell.received),
                    "emitted": _listed(cell.emitted) or "nothing",
                    "holds": cell.held and repr(cell.held),
                }
                told = "  ".join(f"{verb} {what}" for verb, what in parts.items() if what)
                yield f"{'':16}{cell.stage:{width}}  {told}"
    yield from (f"{shown.kind.lower()}: {shown.detail}" for shown in _result(timeline))


def as_page(timeline: Timeline, title: str) -> Iterator[str]:
    """One file with no script, which loads nothing."""
    import jinja2

    source = Path(__file__).with_name("timeline.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    yield from template.generate(timeline=timeline, title=title, result=_result(timeline))


def _result(timeline: Timeline) -> list[Shown]:
    if timeline.answer is None:
        return [Shown("Error", repr(timeline.error))]
    choice = timeline.answer.choices[0]
    parts = [
        Shown("Call", f"{part.name!r} {part.arguments!r}")
        if isinstance(part, Call)
        else Shown(type(part).__name__, repr(part.text))
        for part in choice.parts
    ]
    return [*parts, Shown("Finish", choice.finish_reason)]


def _listed(items: Iterable[Shown]) -> str:
    return ", ".join(f"{item.kind} {item.detail}".rstrip() for item in items)
