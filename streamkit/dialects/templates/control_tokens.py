"""Keeps track of control-token text that came from the client, so that only the template opens a turn.

Each occurrence gets two random tags before rendering. Wherever the template puts it, and however it
is quoted, the tags go along; taking them out again gives its place in the prompt.
"""

import itertools
import re
import secrets
from collections.abc import Iterable
from typing import Any

from streamkit.core.request import Prompt


def random_tag() -> str:
    """Digits pass unchanged through every filter that a template may apply."""
    return str(10**23 + secrets.randbelow(9 * 10**23))


class ControlTokens:
    def __init__(self, tokens: Iterable[str]) -> None:
        ordered = sorted(set(filter(None, tokens)))
        self._pattern = re.compile(_prefix_tree(ordered) if ordered else "(?!)")
        self._any = bool(ordered)
        self._first, self._last = random_tag(), random_tag()
        self._tagged = re.compile(f"{self._first}(.*?){self._last}", re.DOTALL)

    def tag(self, value: Any) -> Any:
        """A deep copy of JSON-like data, with every control token in it tagged."""
        if isinstance(value, str):
            return self._pattern.sub(self._tag_one, value) if self._any else value
        if isinstance(value, dict):
            return {self.tag(key): self.tag(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.tag(item) for item in value]
        return value

    def untag(self, rendered: str) -> Prompt:
        pieces = self._tagged.split(rendered)
        ends = list(itertools.accumulate(map(len, pieces)))
        spans = ((max(start - 1, 0), end) for start, end in zip(ends[::2], ends[1::2], strict=False))
        return Prompt("".join(pieces), tuple(spans))

    def _tag_one(self, match: re.Match[str]) -> str:
        # Inside the token, so that a template that looks for it in the text does not act on it.
        return f"{match[0][0]}{self._first}{match[0][1:]}{self._last}"


def _prefix_tree(words: list[str]) -> str:
    """A pattern for sorted words that costs no more for a vocabulary's thousands than for a few."""
    if len(words) == 1:
        return re.escape(words[0])
    branches = "|".join(
        re.escape(first) + _prefix_tree([word[1:] for word in group])
        for first, group in itertools.groupby(filter(None, words), key=lambda word: word[0])
    )
    return f"(?:{branches})" + ("" if words[0] else "?")
