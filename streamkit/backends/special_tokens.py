"""Finds the text that may be special tokens, in dialects, templates and prompts."""

import functools
import re
from collections.abc import Iterator

import msgspec

from streamkit.core.backend import Profile
from streamkit.core.dialect import CallDialect, Dialect, ReasoningDialect
from streamkit.core.request import Prompt, Request

WORD_JOINER = "\u2060"

_TAG = re.compile(r"<[^<>\s{}\\]{1,64}>|\[/?[A-Z_]{2,64}\]")
_CONTROL_LOOKS = re.compile(r"^\[|[|｜:]|_of_|[be]os\b")
_JINJA_QUOTES = re.compile("[\"']")


def strings_in(descriptions: object) -> Iterator[str]:
    waiting = [msgspec.to_builtins(descriptions)]
    for part in waiting:
        if isinstance(part, str):
            yield part
        elif isinstance(part, dict | list | tuple):
            waiting += part.values() if isinstance(part, dict) else part


@functools.lru_cache(maxsize=256)
def markers(description: Dialect | CallDialect | ReasoningDialect | None) -> tuple[str, ...]:
    """The parts of a dialect that may be special tokens."""
    return tuple(sorted({tag for text in strings_in(description) for tag in _TAG.findall(text)}))


def control_tokens_in(template: str) -> set[str]:
    """With no vocabulary at hand, they are told by their looks: `<|user|>`, `[INST]`, `<end_of_turn>`."""
    return set(filter(_CONTROL_LOOKS.search, _TAG.findall(_JINJA_QUOTES.sub(" ", template))))


def defused(request: Request, profile: Profile) -> str:
    """The prompt, with an invisible character inside each control token that a client wrote.

    The markers of calls are spared: they open no turn, and streamkit writes them in messages itself.
    """
    prompt = request.prompt or Prompt()
    spared = {*markers(request.dialect.calls)} - {*markers(request.dialect.reasoning), profile.eos_token}
    cuts = [start + 1 for start, end in prompt.plain_spans if prompt.text[start:end] not in spared]
    return WORD_JOINER.join(
        prompt.text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)
    )
