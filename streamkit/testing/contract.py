"""Checks in one call that an operator does what every stage must."""

from collections.abc import AsyncIterable, Awaitable, Callable, Collection, Sequence
from typing import Literal

from streamkit.core.answer import Answer
from streamkit.core.events import Event
from streamkit.core.lookup import unknown
from streamkit.core.operator import Operator, Pipeline
from streamkit.testing import flow_checks, output_checks
from streamkit.testing.cuts import joined
from streamkit.testing.scripts import Step, synthetic
from streamkit.testing.subject import Source, Subject, Wrap

Clause = Literal["order", "cuts", "flush", "unknown_events", "choices", "reading_ahead", "closing"]

_CHECKS: dict[Clause, Callable[[Subject], Awaitable[str | None]]] = {
    "order": output_checks.check_order,
    "cuts": output_checks.check_cuts,
    "flush": output_checks.check_flush,
    "unknown_events": output_checks.check_unknown_events,
    "choices": output_checks.check_choices,
    "reading_ahead": flow_checks.check_reading_ahead,
    "closing": flow_checks.check_closing,
}


class ContractError(AssertionError):
    def __init__(self, clause: Clause, complaint: str) -> None:
        super().__init__(f"[{clause}] {complaint}")
        self.clause = clause


async def check_contract(
    stage: Operator[Event, Event] | Wrap,
    stream: str | Sequence[Step] | AsyncIterable[Event],
    *,
    wraps: bool = False,
    skip: Collection[Clause] = (),
    ignore: Collection[type[Event]] = (),
) -> Answer:
    """Try `stage` on many variations of one choice's stream, and return its answer to that stream.

    With `wraps`, `stage` is a function from an inner pipeline to the stage around it. `skip` names the
    clauses that it breaks by design, and `ignore` the events of its own that may vary with the cuts.
    """
    __tracebackhide__ = True
    if not wraps and not isinstance(stage, Operator):
        raise TypeError(f"{stage!r} is not an Operator: call it with its options, or pass wraps=True")
    if misspelt := set(skip) - _CHECKS.keys():
        raise ValueError(unknown("clause", min(misspelt), _CHECKS))
    if not isinstance(stream, AsyncIterable):
        stream = synthetic(stream) if isinstance(stream, str) else synthetic(*stream)
    sample = joined(await Pipeline[Event, Event]().collect(stream))
    subject = Subject(stage, wraps, tuple(ignore), sample)
    output = await subject.run(Source(sample))
    for clause, check in _CHECKS.items():
        if clause not in skip and (complaint := await check(subject)):
            raise ContractError(clause, complaint)
    return Answer.of(output)
