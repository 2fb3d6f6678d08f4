"""The parts of the contract that concern what comes out. Each returns its complaint, or None."""

import asyncio
from collections.abc import Sequence
from itertools import zip_longest

from streamkit.core.events import CallArguments, CallEnd, Event, Finish, Reasoning, Start, Text, Usage
from streamkit.testing.cuts import Delta, cut, difference, length, show_pieces, spread, text_of, ways_to_cut
from streamkit.testing.subject import Source, Subject

_MOST_ENDINGS = 200
_FILLER = " §§ §§"


class Unknown(Event, frozen=True):
    """An event that no stage has heard of."""

    number: int


async def check_order(subject: Subject) -> str | None:
    return _disorder(await subject.run(Source(_by_character(subject))))


def _disorder(events: Sequence[Event]) -> str | None:
    finished: dict[int, bool] = {}
    for event in events:
        if isinstance(event, Usage):
            continue
        if finished.get(event.choice):
            return f"{event!r} came after its choice's Finish: release held text before the Finish"
        if isinstance(event, Start) == (event.choice in finished):
            return f"each choice must open with exactly one Start, but {event!r} is out of place"
        finished[event.choice] = isinstance(event, Finish)
    if not finished or not all(finished.values()):
        return "a choice got no Finish"
    return None if isinstance(events[-1], Usage) else "the stream must end with a Usage"


async def check_cuts(subject: Subject) -> str | None:
    expected = await subject.outcome(Source(subject.sample))

    async def outcome(offsets: Sequence[int]) -> list[str]:
        return await subject.outcome(Source(cut(subject.sample, offsets)))

    if (again := await outcome([])) != expected:
        return f"two runs on the same stream differ:\n{difference(expected, again)}"
    for offsets in ways_to_cut(length(subject.sample)):
        if await outcome(offsets) != expected:
            for offset in offsets:
                fewer = [other for other in offsets if other != offset]
                if await outcome(fewer) != expected:
                    offsets = fewer
            return (
                "the result depends on how the text is cut"
                f"\n  cut: {show_pieces(cut(subject.sample, offsets))}"
                f"\n  whole (-) and cut (+):\n{difference(expected, await outcome(offsets))}"
            )
    return None


async def check_flush(subject: Subject) -> str | None:
    """Text was lost if it comes out when harmless filler follows, but not when the stream ends there."""
    for size in spread(range(1, length(subject.sample) + 1), _MOST_ENDINGS):
        head = _first_characters(subject.sample, size)
        filler = head[-1].replace(text=_FILLER)
        for finish in (Finish("stop"), Finish("length")):
            try:
                ended = await subject.run(Source([*head, finish, Usage()]))
                continued = await subject.run(Source([*head, filler, finish, Usage()]))
            except Exception:  # A stage may refuse half an answer.
                continue
            if complaint := _disorder(ended) or _loss(head, ended, continued):
                return f"when {text_of(head)!r} finishes with {finish.reason!r}, {complaint}"
    return None


def _loss(head: Sequence[Event], ended: Sequence[Event], continued: Sequence[Event]) -> str | None:
    # Like is compared with like: the framing of half a call is no lost prose.
    kind = CallArguments if isinstance(head[-1], CallArguments) else Text | Reasoning
    short, long = (text_of(event for event in run if isinstance(event, kind)) for run in (ended, continued))
    lost = long.removesuffix(_FILLER)[len(short) :]
    if lost.strip() and long == short + lost + _FILLER and text_of(head).endswith(lost):
        return f"{lost!r} never leaves"
    return None


async def check_unknown_events(subject: Subject) -> str | None:
    pieces = _by_character(subject)
    events: list[Event] = []
    for number, event in enumerate(pieces):
        events += [Unknown(number), event] if isinstance(event, Delta | CallEnd | Finish) else [event]
    source, output = Source(events), []
    pulled = len(events)
    async with subject.open(source) as stream:
        async for event in stream:
            output.append(event)
            if isinstance(event, Finish):  # What follows a choice that was ended early may be dropped.
                pulled = source.pulled
    passed = [event for event in output if isinstance(event, Unknown)]
    sent = [event for event in events[:pulled] if isinstance(event, Unknown)]
    if passed != sent:
        return (
            f"events that it does not know must pass, in order: {len(sent)} went in, {len(passed)} came out"
        )
    expected = await subject.outcome(Source(pieces))
    actual = subject.describe(event for event in output if not isinstance(event, Unknown))
    if actual != expected:
        return f"unknown events between the deltas change the result:\n{difference(expected, actual)}"
    return None


async def check_choices(subject: Subject) -> str | None:
    pieces = _by_character(subject)
    expected = await subject.outcome(Source(pieces))
    for actual in await asyncio.gather(*(subject.outcome(Source(pieces, turns=True)) for _ in range(2))):
        if actual != expected:
            return f"two runs at once share state:\n{difference(expected, actual)}"
    if subject.wraps:
        return None
    start = subject.start.replace(request=subject.start.request.replace(n=2))
    body = [event for event in pieces if not isinstance(event, Start | Usage)]
    for lag in (0, 3):
        turns = zip_longest(body, [*[None] * lag, *(event.replace(choice=1) for event in body)])
        both = [
            start,
            start.replace(choice=1),
            *(event for turn in turns for event in turn if event),
            Usage(),
        ]
        for choice in (0, 1):
            actual = await subject.outcome(Source(both), choice)
            if actual != (alone := expected[: -1 if choice else None]):
                return f"choices are not kept apart; choice {choice} alone (-) and with another (+):\n" + (
                    difference(alone, actual)
                )
    return None


def _by_character(subject: Subject) -> list[Event]:
    return cut(subject.sample, range(length(subject.sample)))


def _first_characters(events: Sequence[Event], size: int) -> list[Event]:
    head: list[Event] = []
    for event in cut(events, [size]):
        if length(head) < size:
            head.append(event)
    return head
