"""Joins patterns, leaving out whatever is empty."""

import re
from collections.abc import Iterable

from streamkit.core.constraint import Fixed, OneOf, Pattern, Regex, Repeat, Series
from streamkit.core.dialect import split_holes

NOTHING = Fixed("")
ANY_KEY = Regex(r"[\w.$-]{1,64}")


def series(*parts: Pattern | str) -> Pattern:
    patterns = [Fixed(part) if isinstance(part, str) else part for part in parts]
    kept = tuple(pattern for pattern in patterns if pattern != NOTHING)
    return Series(kept) if len(kept) > 1 else kept[0] if kept else NOTHING


def one_of(options: Iterable[Pattern]) -> Pattern:
    kept = tuple(options)
    return kept[0] if len(kept) == 1 else OneOf(kept)


def repeat(part: Pattern, least: int = 0, most: int | None = None) -> Pattern:
    return NOTHING if most == 0 or part == NOTHING else Repeat(part, least, most)


def optional(part: Pattern) -> Pattern:
    return repeat(part, 0, 1)


def listed(item: Pattern, separator: str, least: int = 0, most: int | None = None) -> Pattern:
    if not separator or most == 0:
        return repeat(item, least, most)
    some = series(item, repeat(series(separator, item), max(least - 1, 0), most and most - 1))
    return some if least else optional(some)


def filled(spelling: str, **holes: Pattern) -> Pattern:
    parts = split_holes(spelling)
    return series(*(holes[part[1:-1]] if position % 2 else part for position, part in enumerate(parts)))


def escaped(text: str) -> str:
    """Unlike `re.escape`, this writes only escapes that every regex engine knows."""
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)
