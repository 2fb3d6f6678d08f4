"""Cuts the text of a stream in other places, and compares streams regardless of their cuts."""

import difflib
import random
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import combinations, pairwise

from streamkit.core.events import CallArguments, CallStart, Event, Reasoning, Start, Text, Usage

Delta = Text | Reasoning | CallArguments

_MOST_SINGLE_CUTS = 1000
_MOST_PAIRS = 300
_RANDOM_SETS = 50


def joined(events: Iterable[Event]) -> list[Event]:
    """The events, with neighbouring deltas of one kind made one."""
    runs: list[tuple[Event, list[str]]] = []
    for event in events:
        if not isinstance(event, Delta):
            runs.append((event, []))
        elif event.text:
            blank = event.replace(text="")
            if not runs or runs[-1][0] != blank:
                runs.append((blank, []))
            runs[-1][1].append(event.text)
    return [event.replace(text="".join(texts)) if texts else event for event, texts in runs]


def length(events: Iterable[Event]) -> int:
    return sum(len(event.text) for event in events if isinstance(event, Delta))


def text_of(events: Iterable[Event]) -> str:
    return "".join(event.text for event in events if isinstance(event, Delta))


def cut(events: Iterable[Event], offsets: Collection[int]) -> list[Event]:
    """Split the deltas at these offsets into all their text."""
    pieces: list[Event] = []
    passed = 0
    for event in events:
        if isinstance(event, Delta):
            inside = sorted(offset - passed for offset in offsets if 0 < offset - passed < len(event.text))
            pieces += [event.replace(text=event.text[a:b]) for a, b in pairwise([0, *inside, None])]
            passed += len(event.text)
        else:
            pieces.append(event)
    return pieces


def ways_to_cut(size: int) -> Iterator[Sequence[int]]:
    """Simplest first: each offset, pairs, every offset at once, and some seeded sets."""
    offsets, chance = range(1, size), random.Random(size)
    yield from ([offset] for offset in spread(offsets, _MOST_SINGLE_CUTS))
    if len(offsets) * (len(offsets) - 1) // 2 <= _MOST_PAIRS:
        yield from combinations(offsets, 2)
    else:
        yield from (sorted(chance.sample(offsets, 2)) for _ in range(_MOST_PAIRS))
    yield offsets
    for _ in range(_RANDOM_SETS):
        density = chance.random()
        yield [offset for offset in offsets if chance.random() < density]


def spread(offsets: range, most: int) -> Sequence[int]:
    """All the offsets, or a seeded sample if they are too many."""
    return offsets if len(offsets) <= most else sorted(random.Random(most).sample(offsets, most))


def describe(events: Iterable[Event]) -> list[str]:
    """One line for each joined event, leaving out what may differ between runs: ids and usage."""
    lines = []
    for event in joined(events):
        if isinstance(event, Start | Usage):
            lines.append(type(event).__name__)
        else:
            lines.append(repr(event.replace(id="…") if isinstance(event, CallStart) else event))
    return lines


def difference(expected: Sequence[str], actual: Sequence[str]) -> str:
    return "\n".join(f"    {line.rstrip()}" for line in difflib.ndiff(expected, actual))


def show_pieces(events: Iterable[Event]) -> str:
    return " | ".join(repr(event.text) for event in events if isinstance(event, Delta))
