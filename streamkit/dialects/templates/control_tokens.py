"""Keeps track of control-token text that came from the client, so that only the template opens a turn.

Each occurrence gets two random tags before rendering. Wherever the template puts it, and however it
is quoted, the tags go along; taking them out again gives its place in the prompt.
"""

import itertools
import json
import re
import secrets
from collections.abc import Iterable
from typing import Any

from msgspec.structs import astuple

from streamkit.core.request import Call, Prompt, Request
from streamkit.core.value import Value
from streamkit.dialects.templates.variables import arguments_of

_RENDERED = ("messages", "tools", "tool_choice", "template_kwargs", "reasoning_effort")
_DELETION = re.compile(r"""replace\(\s*(['"])([^'"\\]+)\1\s*,\s*(?:''|"")\s*\)""")


def random_tag() -> str:
    """Digits pass unchanged through every filter that a template may apply."""
    return str(10**23 + secrets.randbelow(9 * 10**23))


class ControlTokens:
    """The control tokens of one model."""

    def __init__(self, tokens: Iterable[str], template_source: str) -> None:
        ordered = sorted(set(filter(None, tokens)))
        self.pattern = re.compile(_prefix_tree(ordered)) if ordered else None
        self._deleted = [text for _, text in _DELETION.findall(template_source)]

    def exposed(self, text: str) -> str:
        """A template that deletes a word would join the halves of a token around it, so do that first."""
        shorter = self._without_deleted(text)
        if shorter == text or not (self.pattern and self.pattern.search(shorter)):
            return text
        for word in self._deleted:
            shorter = shorter.replace(word, " ")  # Nothing may be left for the template to delete.
        return shorter

    def _without_deleted(self, text: str) -> str:
        for word in self._deleted:
            text = text.replace(word, "")
        return text


class Tagger:
    """Serves one request, so that a client that has seen a tag cannot use it."""

    def __init__(self, tokens: ControlTokens) -> None:
        self._tokens = tokens
        self._first, self._last = random_tag(), random_tag()

    def tag(self, request: Request) -> Request:
        """Tag all that the client wrote. The copy shares no list or mapping with the original."""
        return request.replace(**{field: self._tag(getattr(request, field)) for field in _RENDERED})

    def untag(self, rendered: str) -> Prompt:
        head, *rest = rendered.split(self._first)
        pieces, spans = [head.replace(self._last, "")], []
        position = len(pieces[0])
        for piece in rest:
            spans.append((max(position - 1, 0), position + max(piece.find(self._last), 0)))
            pieces.append(piece.replace(self._last, ""))
            position += len(pieces[-1])
        return Prompt("".join(pieces), tuple(spans))

    def _tag(self, value: Any) -> Any:
        pattern = self._tokens.pattern
        if isinstance(value, str):
            return pattern.sub(self._tag_one, self._tokens.exposed(value)) if pattern and value else value
        if isinstance(value, dict):
            return {self._tag(key): self._tag(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self._tag, value))
        if isinstance(value, Call) and pattern and "\\" in value.arguments:
            arguments = arguments_of(value)  # An escape can hide a token until the template decodes it.
            if (tagged := self._tag(arguments)) != arguments:
                return Call(
                    self._tag(value.id), self._tag(value.name), json.dumps(tagged, ensure_ascii=False)
                )
        if isinstance(value, Value):
            return type(value)(*map(self._tag, astuple(value)))
        return value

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
